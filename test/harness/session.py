from typing import Any

import psycopg2

from .wait import wait_until


class Session:
    """One connection, in autocommit mode: a test writes its own BEGIN and COMMIT."""

    def __init__(self, **parameters: Any) -> None:
        self.connection = psycopg2.connect(**parameters)
        self.connection.autocommit = True

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.connection.close()

    @property
    def pid(self) -> int:
        return int(self.connection.get_backend_pid())

    @property
    def notices(self) -> list[str]:
        return list(self.connection.notices)

    def execute(self, sql: str, *parameters: Any) -> list[tuple[Any, ...]]:
        """Returns the rows of the last statement. Several statements run as one transaction."""
        with self.connection.cursor() as cursor:
            cursor.execute(sql, parameters or None)
            return list(cursor.fetchall()) if cursor.description else []

    def column(self, sql: str, *parameters: Any) -> list[Any]:
        return [value for (value,) in self.execute(sql, *parameters)]

    def value(self, sql: str, *parameters: Any) -> Any:
        (value,) = self.column(sql, *parameters)
        return value

    def keep(self, view: str, query: str, options: str = "kept.maintain = 'async'") -> None:
        self.execute(f"CREATE MATERIALIZED VIEW {view} WITH ({options}) AS {query}")

    def keep_each(self, queries: list[str], options: str) -> None:
        """As v0, v1 and so on, whose columns are c0, c1 and so on."""
        for number, query in enumerate(queries):
            names = ", ".join(f"c{i}" for i in range(len(self.execute(query)[0])))
            self.keep(f"v{number} ({names})", query, options)

    def sync(self, view: str | None = None) -> None:
        self.execute("CALL kept.sync(%s)", view)

    def await_sink(self, state: str) -> None:
        """For a database with one sink."""
        wait_until(lambda: str(self.value("SELECT state FROM kept.sinks")) == state, f"the sink to be {state}")

    def status(self, view: str, column: str = "state") -> Any:
        """One column of the view's row in kept.views."""
        return self.value(f"SELECT {column} FROM kept.views WHERE matview = %s::regclass", view)

"""Follows the view's changes, as a process that pushes them to browsers would."""

import select
from typing import Any, Iterator

from psycopg2.errors import ObjectNotInPrerequisiteState

CHANGES = "SELECT cursor, weight, (data).name, (data).total FROM kept.changes(NULL::spending, after => %s)"


def follow(connection: Any) -> Iterator[dict[str, int]]:
    """Gives each customer's total at first, and again after each change. The connection is in autocommit mode."""
    sql = connection.cursor()
    sql.execute("LISTEN spending")
    cursor, totals = None, {}
    while True:
        connection.notifies.clear()
        try:
            sql.execute(CHANGES, [cursor])
        except ObjectNotInPrerequisiteState:
            if cursor is None:
                raise
            cursor, totals = None, {}
            continue
        changes = sql.fetchall()
        for cursor, weight, name, total in changes:
            if weight < 0:
                del totals[name]
            else:
                totals[name] = total
        if changes or cursor is None:
            yield totals
        if not connection.notifies:
            select.select([connection], [], [], 60)

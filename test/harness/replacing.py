"""Stops replacements between their preparation and their first lock against maintenance."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Iterator, Mapping, Sequence

from .server import Server
from .session import Session
from .wait import wait_until


@contextmanager
def about_to_lock(server: Server, views: Sequence[str], statements: Mapping[Session, str]) -> Iterator[None]:
    """Each session runs its statement, and ends it after the block. Its error is raised then.

    A replacement waits for the view's readers before it prepares, and again after that. So one reader lets it
    start only when a second is in place."""
    first, second, observer = server.connect(), server.connect(), server.connect()
    read = "BEGIN;" + "".join(f"SELECT FROM {view} LIMIT 0;" for view in views)
    futures: dict[Session, Future[Any]] = {}

    def all_wait_for(reader: Session) -> None:
        for session, future in futures.items():
            blocked = f"SELECT {reader.pid} = ANY (pg_blocking_pids({session.pid}))"
            wait_until(lambda: future.done() or observer.value(blocked), "a replacement to wait for a reader")
            assert not future.done() or future.exception(), "a replacement did not wait for a reader"

    with ThreadPoolExecutor(len(statements)) as pool, first, second, observer:
        first.execute(read)
        futures.update({session: pool.submit(session.execute, text) for session, text in statements.items()})
        all_wait_for(first)
        second.execute(read)
        first.execute("COMMIT")
        all_wait_for(second)
        yield
    for future in futures.values():
        future.result()

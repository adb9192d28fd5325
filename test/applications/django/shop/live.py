"""Follows the view's changes, as a process that pushes them to browsers would."""

import select
from typing import Any, Iterator

from psycopg2.errors import ObjectNotInPrerequisiteState

CHANGES = "SELECT cursor, weight, (data).customer_id, (data).total FROM kept.changes(NULL::spending, after => %s)"


def follow(connection: Any) -> Iterator[dict[int, int]]:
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
        for cursor, weight, customer, total in changes:
            if weight < 0:
                del totals[customer]
            else:
                totals[customer] = total
        if changes or cursor is None:
            yield totals
        if not connection.notifies:
            select.select([connection], [], [], 60)

"""At SERIALIZABLE, a transaction can decide what to write from a read of an immediate view."""

import psycopg2.errors
import pytest

READ = "SELECT sum(balance) FROM balances"


@pytest.fixture
def pair(shared_db, module_server):
    shared_db.execute("CREATE TABLE moves (account int, amount int); INSERT INTO moves VALUES (1, 50), (2, 50)")
    shared_db.keep("balances", "SELECT account, sum(amount) AS balance FROM moves GROUP BY account",
                   "kept.maintain = 'immediate'")
    shared_db.execute("VACUUM balances")
    sessions = [module_server.connect(), module_server.connect()]
    for session in sessions:
        session.execute("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT 1")
    return sessions


def failures(pair, steps):
    """Plays steps such as "read 0", and counts the transactions that could not be serialized."""
    failed = set()
    for step in steps.split(", "):
        action, who = step.split()[0], int(step.split()[1])
        statement = {"read": READ, "write": f"INSERT INTO moves VALUES ({who + 1}, -100)", "commit": "COMMIT"}[action]
        try:
            if who not in failed:
                pair[who].execute(statement)
        except psycopg2.errors.SerializationFailure:
            pair[who].execute("ROLLBACK")
            failed.add(who)
    return len(failed)


@pytest.mark.parametrize(
    "steps",
    [
        "read 0, read 1, write 0, write 1, commit 0, commit 1",
        "read 0, write 0, read 1, write 1, commit 0, commit 1",
        "read 0, write 0, commit 0, read 1, write 1, commit 1",
    ],
    ids=["reads first", "a read after an open write", "a read after an unseen commit"],
)
def test_only_one_of_two_can_spend_the_total(shared_db, pair, steps):
    assert failures(pair, steps) == 1
    assert shared_db.value(READ) == 0


def test_a_reader_beside_a_writer_is_no_conflict(pair):
    assert failures(pair, "read 0, read 1, write 1, commit 1, read 0, commit 0") == 0

"""Compares a view with its query as bags of row text, so 1.0 differs from 1.00 and json compares."""

from collections import Counter

from .session import Session


def _as_text(query: str) -> str:
    return f"SELECT ROW(compared.*)::text FROM ({query.rstrip().rstrip(';')}\n) compared"


def row_texts(session: Session, query: str) -> Counter[str]:
    return Counter(session.column(_as_text(query)))


def difference(session: Session, view: str, query: str | None = None) -> str:
    """Describes how the view differs from the query (by default, its own); empty if it does not."""
    expected = row_texts(session, query or session.value("SELECT pg_get_viewdef(%s::regclass)", view))
    actual = row_texts(session, f"SELECT * FROM {view}")
    return "\n".join(
        f"{label} {rows.total()} rows: {' '.join(sorted(rows.elements())[:10])}"
        for label, rows in (("lacks", expected - actual), ("has extra", actual - expected))
        if rows
    )


def assert_matches_query(session: Session, view: str, query: str | None = None) -> None:
    """Waits for the view to catch up, then compares. Nothing may be writing to its sources."""
    session.sync(view)
    found = difference(session, view, query)
    assert not found, f"{view} {found}"

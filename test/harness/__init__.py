"""Scratch PostgreSQL servers for tests that need a whole one."""

from .compare import assert_matches_query, difference, row_texts
from .replacing import about_to_lock
from .server import Server
from .session import Session
from .wait import wait_until

__all__ = ["Server", "Session", "about_to_lock", "assert_matches_query", "difference", "row_texts", "wait_until"]

"""Sets a server's clock, through the library in test/faults."""

import ctypes
import mmap
from datetime import datetime, timedelta, timezone

from .injection import library
from .server import Server


class Clock:
    """It runs at the usual speed. Make it before the server starts, and set it back only while that is down."""

    def __init__(self, server: Server, beside: str = "pg_kept") -> None:
        path = server.data / "clock_offset"
        path.write_bytes(bytes(8))
        path.chmod(0o644)
        with open(path, "r+b") as file:
            self._offset = ctypes.c_int64.from_buffer(mmap.mmap(file.fileno(), 8))
        server.configure({"shared_preload_libraries": ", ".join(filter(None, [beside, str(library("clock"))]))})

    def set(self, time: str) -> None:
        """Takes a time such as '2031-03-09 01:59:00-05:00'."""
        self._offset.value = (datetime.fromisoformat(time) - datetime.now(timezone.utc)) // timedelta(microseconds=1)

    def advance(self, **span: float) -> None:
        self._offset.value += timedelta(**span) // timedelta(microseconds=1)

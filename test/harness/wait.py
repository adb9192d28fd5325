import time
from typing import Callable, TypeVar

T = TypeVar("T")


def wait_until(condition: Callable[[], T | None], what: str = "a condition", timeout: float = 60) -> T:
    """Polls until the condition's value is true, and returns that value."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
    return value

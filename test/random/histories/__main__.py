"""Plays random histories of a whole database, and compares each view with PostgreSQL's own answer after each event."""

import argparse
import sys
import time
from collections import Counter
from itertools import count

from history import History


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make random-histories T=", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=1, help="of the first history; each further one adds one")
    add("--seconds", type=float, default=30, help="start no history after this long (default 30)")
    add("--events", type=int, default=40, help="in a history (default 40)")
    add("--only", type=lambda text: text.split(","), help="just these kinds of event, separated by commas")
    add("--failures", type=int, default=1, help="stop after this many failed histories (default 1)")
    return parser.parse_args()


def main() -> int:
    arguments, started = parse_arguments(), time.monotonic()
    played: Counter[str] = Counter()
    passed = failed = 0
    for seed in count(arguments.seed):
        with History(seed) as history:
            try:
                history.play(arguments.events, arguments.only, played)
                passed += 1
            except Exception as failure:
                failed += 1
                print(history.transcript())
                print(f"-- The history with --seed {seed} failed: {failure!r}", flush=True)
        if time.monotonic() - started >= arguments.seconds or failed >= arguments.failures:
            break
    kinds = ", ".join(f"{name} {times}" for name, times in sorted(played.items()))
    print(f"Events in {time.monotonic() - started:.0f} s: {played.total()} ({kinds}). Histories:")
    print(f"{passed} passed, {failed} failed")
    return 1 if failed else 0


sys.exit(main())

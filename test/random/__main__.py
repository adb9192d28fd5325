"""Keeps random queries under random transactions, and compares each with PostgreSQL's own answer."""

import argparse
import sys
import time
from itertools import count

from harness import Server
from harness.clock import Clock

from play import GeneratorCheck, Player, Replacer
from scenario import FEATURES, START, ZONE, random_scenario
from shrink import Shrinker


def feature_list(text: str) -> frozenset[str]:
    names = frozenset(text.split(","))
    if names - FEATURES:
        raise argparse.ArgumentTypeError(f"unknown: {', '.join(sorted(names - FEATURES))}")
    return names


def parse_arguments() -> argparse.Namespace:
    epilog = f"Features: {', '.join(sorted(FEATURES))}."
    parser = argparse.ArgumentParser(prog="make random T=", description=__doc__, epilog=epilog)
    add = parser.add_argument
    add("--seed", type=int, default=1, help="of the first round; each further round adds one")
    add("--queries", type=int, help="stop after this many queries, instead of after a time")
    add("--seconds", type=float, default=60, help="start no round after this long (default 60)")
    add("--option", action="append", default=[], help="for each view: kept.maintain=immediate, kept.old_rows=map")
    add("--only", type=feature_list, default=FEATURES, help="use just these features, separated by commas")
    add("--without", type=feature_list, default=frozenset(), help="leave out these features")
    add("--size", type=int, default=5, help="the most operators in a query (default 5)")
    add("--views", type=int, default=25, help="in a round (default 25)")
    add("--batches", type=int, default=8, help="in a round (default 8)")
    add("--shrink-seconds", type=float, default=60, help="for each failure (default 60)")
    add("--failures", type=int, default=1, help="stop after this many failed rounds (default 1)")
    add("--replace", action="store_true", help="write every other batch in the midst of CREATE OR REPLACE")
    add("--check-generator", action="store_true", help="check that each query has one answer, without pg_kept")
    return parser.parse_args()


def view_options(arguments: argparse.Namespace) -> dict[str, str]:
    given = (option.partition("=") for option in arguments.option)
    defaults = {"kept.maintain": "async", "kept.tick": "1 hour"}
    return defaults | {name.strip(): value.strip(" '") for name, _, value in given}


def usable_features(arguments: argparse.Namespace) -> frozenset[str]:
    features: frozenset[str] = arguments.only - arguments.without
    options = view_options(arguments)
    if options["kept.maintain"] == "immediate":
        features -= {"clock", "ordinary_matview"}
    if options.get("kept.old_rows") == "map":
        features -= {"keyless"}
    return features


def run_rounds(player: Player, arguments: argparse.Namespace) -> int:
    features, started = usable_features(arguments), time.monotonic()
    shape = {name: getattr(arguments, name) for name in ("views", "size", "batches")}
    passed = failed = 0
    for seed in count(arguments.seed):
        scenario = random_scenario(player.session, seed, features, **shape)
        if failure := player.play(scenario):
            failed += 1
            print(f"-- The round with --seed {seed} failed: {failure}\n-- Shrinking it.", flush=True)
            scenario, failure = Shrinker(player, scenario, failure, arguments.shrink_seconds).run()
            print(scenario.script(player.options), "-- " + str(failure).replace("\n", "\n-- "), "", sep="\n")
        else:
            passed += 1
        queries, elapsed = passed * arguments.views, time.monotonic() - started
        enough = queries >= arguments.queries if arguments.queries else elapsed >= arguments.seconds
        if enough or failed >= arguments.failures:
            break
    print(f"{queries} queries equalled PostgreSQL's answer in {elapsed:.0f} s. Rounds:")
    print(f"{passed} passed, {failed} failed")
    return failed


def main() -> int:
    arguments = parse_arguments()
    options = ", ".join(f"{name} = '{value}'" for name, value in view_options(arguments).items())
    settings: dict[str, object] = {"client_min_messages": "warning"}
    with Server(settings | {"TimeZone": ZONE}) as server:
        clock = Clock(server, beside="" if arguments.check_generator else "pg_kept")
        clock.set(START)
        server.start()
        if not arguments.check_generator:
            server.execute("CREATE EXTENSION pg_kept")
        kind = GeneratorCheck if arguments.check_generator else Replacer if arguments.replace else Player
        player = kind(server, clock, options)
        player.prepare()
        return 1 if run_rounds(player, arguments) else 0


sys.exit(main())

"""Measures pg_kept against its peers. Each figure is a ratio of medians from interleaved runs."""

import argparse
import subprocess
from pathlib import Path
from typing import Callable

import accounts
import growth
import hooks
import immediate
import neighbours
import plot
import replacements
import shapes
import tpch
from timing import server_with


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench T=", description=__doc__)
    add = parser.add_argument
    add("measures", nargs="*", help="the measures to take (default: all); an unknown name lists them")
    add("--runs", type=int, default=5, help="of each contender (default 5)")
    add("--seconds", type=int, default=5, help="of each throughput run (default 5)")
    add("--plot", type=Path, help="an SVG file for the measure `plot`, which needs gnuplot")
    add("--tpch", type=Path, nargs="+", default=[],
        help="for each scale, a folder with dss.ddl, *.tbl and q1.sql to q22.sql")
    add("--queries", type=int, nargs="+", default=list(range(1, 23)), help="the TPC-H queries to run")
    add("--rows", type=int, default=50000, help="of the smaller table in `shapes` (default 50000)")
    add("--mode", default="async", help="of the views in `shapes`")
    add("--shapes", nargs="+", default=[], help="the shapes to measure, by name")
    return parser.parse_args()


def measure_tpch(arguments: argparse.Namespace) -> accounts.Figures:
    figures: accounts.Figures = {}
    peer = False
    for folder in arguments.tpch:
        with server_with("pg_kept") as server:
            ratios = tpch.measure(server, folder, arguments.queries, arguments.runs)
            figures |= {f"{folder.name}: {label}": ratio for label, ratio in ratios.items()}
            peer = accounts.has_pg_ivm(server)
    if peer:
        with server_with("pg_ivm") as server:
            figures["accepted by pg_ivm"] = tpch.accepted_by_pg_ivm(server, arguments.tpch[0], arguments.queries)
    return figures


def measure_immediate(arguments: argparse.Namespace) -> accounts.Figures:
    with server_with("pg_kept") as server:
        return immediate.measure(server, arguments.runs, arguments.seconds)


def measure_kafka(arguments: argparse.Namespace) -> accounts.Figures:
    for command in (["test/setup", "kafka"], ["make", "-s", "stage"]):
        subprocess.run(command, cwd=Path(__file__).resolve().parents[2], check=True)
    import topics  # it needs the Kafka client that the set-up installs

    return topics.measure(arguments.runs, 6 * arguments.seconds)


def main() -> None:
    arguments = parse_arguments()
    runs, duration = arguments.runs, arguments.seconds
    measures: dict[str, tuple[str, Callable[[], accounts.Figures]]] = {
        "writers": ("throughput over no view; at least 0.9", lambda: accounts.writers(runs, duration)),
        "own-index": ("throughput over that where the user's index spares the view its own; about 1",
                      lambda: accounts.own_index(runs, duration)),
        "one-row": ("time until visible over the update; at most 1.5", lambda: accounts.one_row(runs)),
        "large-update": ("time until visible over the update; at most 1.5", lambda: accounts.large_update(runs)),
        "fan-out": ("one row that changes 400,000, over their update; at most 1.3", lambda: accounts.fan_out(runs)),
        "backlog": ("speed over bare decoding; at least 0.75", lambda: accounts.backlog(runs)),
        "tpch": ("REFRESH over the wait; mean at least 16, none under 4", lambda: measure_tpch(arguments)),
        "shapes": ("one change until visible, at 10 times the rows; at most 2",
                   lambda: shapes.measure(arguments.rows, runs, arguments.mode, arguments.shapes)),
        "plot": ("one change against the table's size", lambda: plot.measure(runs, arguments.plot)),
        "growth": ("large queries and long transactions, at 10 times the size", lambda: growth.measure(runs)),
        "cancels": ("ms until a large CREATE ends after a timeout", lambda: growth.cancels(runs)),
        "or-branches": ("join equalities in each branch of an OR, over written once", lambda: growth.or_branches(runs)),
        "unrelated-ddl": ("after an unrelated CREATE FUNCTION, over none", lambda: neighbours.unrelated_ddl(runs)),
        "failed-view": ("a synchronous commit by a failed view, over a healthy", lambda: neighbours.failed_view(runs)),
        "large-values": ("the memory that a worker keeps", neighbours.large_values),
        "databases": ("a write in each, on 8 processes", lambda: neighbours.databases(runs)),
        "more-data": ("one-row change at 10 times the data; at most 1.3", lambda: accounts.more_data(runs)),
        "creation": ("over a stock view and its index; at most 1.5", lambda: accounts.creation(runs)),
        "many-views": ("100 views over one; at most 3", lambda: accounts.many_views(runs)),
        "any-size": ("a batch over a recompute; at most 1.3", lambda: accounts.any_size(runs)),
        "overrun": ("a batch whose rules explode, over a recompute; at most 1.3", lambda: growth.overrun(runs)),
        "unrelated": ("over no extension; reads 0.98, writes 0.95", lambda: accounts.unrelated_work(runs, duration)),
        "hooks": ("a statement that reads no kept view, over no extension", hooks.measure),
        "immediate": ("throughput over no view; at least 0.6", lambda: measure_immediate(arguments)),
        "replacements": ("maintenance stopped at 100 times the rows", lambda: replacements.measure(runs)),
        "kafka": ("a snapshot's rate over that of COPY; at least 0.5", lambda: measure_kafka(arguments)),
        "idle": ("an idle worker", lambda: accounts.idle(6 * duration)),
    }
    if unknown := set(arguments.measures) - set(measures):
        raise SystemExit(f"no measure {', '.join(unknown)}; there are {', '.join(measures)}")
    for name in arguments.measures or measures:
        title, measure = measures[name]
        print(f"{name}: {title}", flush=True)
        figures = measure()
        print("  " + ("; ".join(f"{label} {value:.2f}" for label, value in figures.items()) or "not run"), flush=True)


main()

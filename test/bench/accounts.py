"""Views over pgbench's tables, against no view at all, REFRESH and pg_ivm."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import median, quantiles
from typing import Callable, Iterator

from harness import Server, Session

from timing import checked, medians, rate_in, require_equal, script_rate, seconds, server_with

Figures = dict[str, float]
QUERIES = {
    "by_branch": "SELECT bid, count(*) AS accounts, sum(abalance) AS balance FROM pgbench_accounts GROUP BY bid",
    "joined": "SELECT aid, abalance, bid, bbalance FROM pgbench_accounts JOIN pgbench_branches USING (bid)",
}
KEYS = {"by_branch": "bid", "joined": "aid"}
SYNC = "CALL kept.sync()"
ONE_ROW = """\\set aid random(1, 100000 * :scale)
UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid = :aid;
"""
WRITERS = ("pgbench", "-n", "-N", "-M", "prepared", "-c", 8)
UPDATE_SOME = "UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid <= {}"


def has_pg_ivm(server: Server) -> bool:
    return bool(server.execute("SELECT name FROM pg_available_extensions WHERE name = 'pg_ivm'"))


@contextmanager
def bank(extension: str | None, views: list[str], scale: int = 10) -> Iterator[Server]:
    """With no extension, the views are ordinary ones."""
    with server_with(extension) as server:
        server.run("pgbench", "-i", "-q", "-s", scale)
        session = server.connect()
        for view in views:
            if extension == "pg_ivm":
                session.execute("SELECT pgivm.create_immv(%s, %s)", view, QUERIES[view])
                session.execute(f"CREATE INDEX ON {view} ({KEYS[view]})")  # it finds no key for the join
            else:
                session.keep(view, QUERIES[view], "kept.require_incremental" if extension else "fillfactor = 100")
        if extension == "pg_kept":
            session.sync()
        settle(server)
        yield server


def settle(server: Server) -> None:
    server.execute("VACUUM ANALYZE")
    server.execute("CHECKPOINT")


@contextmanager
def contenders(views: list[str]) -> Iterator[dict[str, Server]]:
    with ExitStack() as stack:
        servers = {"bare": stack.enter_context(bank(None, views)), "kept": stack.enter_context(bank("pg_kept", views))}
        if has_pg_ivm(servers["bare"]):
            servers["pg_ivm"] = stack.enter_context(bank("pg_ivm", views))
        yield servers


def over_bare(figures: Figures) -> Figures:
    return {name: value / figures["bare"] for name, value in figures.items() if name != "bare"}


def compared(measure: Callable[[Server], float], bare: Server, kept: Server, runs: int) -> Figures:
    timers = {name: checked(server, partial(measure, server)) for name, server in (("bare", bare), ("kept", kept))}
    return over_bare(medians(timers, runs))


def wal_position(server: Server) -> int:
    return int(server.value("SELECT pg_current_wal_insert_lsn() - '0/0'"))


def worker_pid(server: Server) -> int:
    return int(server.value("SELECT pid FROM pg_stat_activity WHERE backend_type = 'pg_kept worker'"))


@contextmanager
def memory_samples(server: Server) -> Iterator[list[float]]:
    """The worker's private megabytes, every 20 ms."""
    status, running = Path(f"/proc/{worker_pid(server)}/status"), True
    samples: list[float] = []

    def sample() -> None:
        while running:
            samples.append(int(status.read_text().split("RssAnon:")[1].split()[0]) / 1024)
            time.sleep(0.02)

    with ThreadPoolExecutor() as pool:
        pool.submit(sample)
        try:
            yield samples
        finally:
            running = False


def warm_up(server: Server) -> None:
    """Past the full-page images that follow a checkpoint, as a server is for most of the time."""
    server.run(*WRITERS, "-T", 10)


def writers(runs: int, duration: int) -> Figures:
    lags: list[float] = []
    wal: dict[str, list[float]] = {}

    def rate(name: str, server: Server) -> float:
        before, watcher = wal_position(server), server.connect()
        client = server.spawn(*WRITERS, "-T", duration)
        while client.poll() is None:
            time.sleep(0.047)  # out of step with any timer
            if name == "kept":
                lags.append(float(watcher.value("SELECT extract(epoch FROM max(lag)) FROM kept.views")))
        result = rate_in("".join(client.stdout or []))
        wal.setdefault(name, []).append((wal_position(server) - before) / (result * duration))
        watcher.close()
        return result

    with contenders(list(QUERIES)) as servers:
        for server in servers.values():
            warm_up(server)
        timers = {name: checked(server, partial(rate, name, server)) for name, server in servers.items()}
        with memory_samples(servers["kept"]) as memory:
            rates = medians(timers, runs)
        state = servers["kept"].value(
            "SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relname ^@ 'kept_state_' AND relkind = 'm'"
        )
    return over_bare(rates) | {
        "bare transactions a second": rates["bare"],
        "p99 lag in ms": quantiles(lags, n=100)[-1] * 1000,
        "WAL bytes a transaction, bare": median(wal["bare"]),
        "WAL bytes a transaction, kept": median(wal["kept"]),
        "state in kB": float(state) / 1024,
        "worker's peak private MB": max(memory),
    }


def own_index(runs: int, duration: int) -> Figures:
    def rate(server: Server) -> float:
        return rate_in(server.run(*WRITERS, "-T", duration))

    with bank("pg_kept", list(QUERIES)) as own, bank("pg_kept", list(QUERIES)) as indexed:
        indexed.execute("CREATE INDEX ON pgbench_accounts (bid)")
        indexed.execute("REFRESH MATERIALIZED VIEW joined")
        assert indexed.value("SELECT state_bytes FROM kept.views WHERE matview = 'joined'::regclass") == 0
        for server in (own, indexed):
            settle(server)
            warm_up(server)
        return compared(rate, indexed, own, runs)


def latency(server: Server, script: str, transactions: int = 1000) -> float:
    scale = server.value("SELECT count(*) FROM pgbench_branches")
    return 1 / script_rate(server, script, "-t", transactions, "-s", scale)


def refreshes(views: list[str]) -> str:
    return "".join(f"REFRESH MATERIALIZED VIEW {view};\n" for view in views)


def one_row(runs: int) -> Figures:
    with contenders(list(QUERIES)) as servers:
        for server in servers.values():
            warm_up(server)
        scripts = {name: ONE_ROW + (SYNC if name == "kept" else "") for name in servers}
        timers = {name: checked(server, partial(latency, server, scripts[name])) for name, server in servers.items()}
        timers["REFRESH"] = partial(latency, servers["bare"], ONE_ROW + refreshes(list(QUERIES)), 1)
        times = medians(timers, runs)
    return over_bare(times) | {"bare ms": times["bare"] * 1000}


def timed_update(server: Server, rows: int, *then: str) -> float:
    settle(server)
    with server.connect() as session:
        return seconds(session, UPDATE_SOME.format(rows), *then)


def large_update(runs: int) -> Figures:
    with contenders(["by_branch"]) as servers:
        then = {name: [SYNC] if name == "kept" else [] for name in servers}
        timers = {
            name: checked(server, partial(timed_update, server, 300_000, *then[name]))
            for name, server in servers.items()
        }
        timers["REFRESH"] = partial(timed_update, servers["bare"], 300_000, refreshes(["by_branch"]))
        with memory_samples(servers["kept"]) as memory:
            return over_bare(medians(timers, runs)) | {"worker's peak private MB": max(memory)}


def fan_out(runs: int) -> Figures:
    """The plain table has the view's rows and its index."""

    def timed(server: Server, *statements: str) -> float:
        settle(server)
        with server.connect() as session:
            return seconds(session, *statements)

    with bank("pg_kept", [], 4) as server:
        server.execute("UPDATE pgbench_accounts SET bid = 1")
        server.execute("VACUUM FULL pgbench_accounts")
        server.connect().keep("joined", QUERIES["joined"], "kept.require_incremental")
        server.execute("CREATE TABLE plain AS TABLE joined; CREATE INDEX ON plain (aid)")
        update = "UPDATE {} SET bbalance = bbalance + 1 WHERE bid = 1"
        kept = checked(server, partial(timed, server, update.format("pgbench_branches"), SYNC))
        return over_bare(medians({"bare": partial(timed, server, update.format("plain")), "kept": kept}, runs))


@contextmanager
def worker_stopped(server: Server) -> Iterator[None]:
    server.execute(SYNC)
    pid = worker_pid(server)
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def backlog(runs: int) -> Figures:
    """Outside a worker, pg_kept's plugin does nothing with a change. Both decode the same stretch of WAL."""
    decoding: list[float] = []

    def work_off(server: Server) -> float:
        with server.connect() as session:
            session.execute("SELECT pg_create_logical_replication_slot('bare', 'pg_kept')")
            with worker_stopped(server):
                script_rate(server, "SET synchronous_commit = off;\n" + ONE_ROW, "-c", 2, "-t", 30_000)
                session.execute("UPDATE pgbench_tellers SET tbalance = 0 WHERE tid = 1")  # flushes the rest
                decoding.append(seconds(session, "SELECT FROM pg_logical_slot_peek_binary_changes('bare', NULL, NULL)"))
                session.execute("SELECT pg_drop_replication_slot('bare')")
            return seconds(session, SYNC)

    with bank("pg_kept", ["by_branch"]) as server:
        if server.value("SELECT current_setting('output_plugin_libraries', true)") is not None:
            server.configure({"output_plugin_libraries": "pg_kept"})
            server.restart()
        kept = medians({"kept": checked(server, partial(work_off, server))}, runs)["kept"]
    return {"kept": median(decoding) / kept}


def more_data(runs: int) -> Figures:
    with bank("pg_kept", list(QUERIES), 1) as small, bank("pg_kept", list(QUERIES), 10) as large:
        warm_up(small)
        warm_up(large)
        return compared(partial(latency, script=ONE_ROW + SYNC), small, large, runs)


def creation(runs: int) -> Figures:
    """In a database whose worker is running."""

    def create(session: Session, view: str, options: str, *then: str) -> float:
        took = seconds(session, f"CREATE MATERIALIZED VIEW made WITH ({options}) AS {QUERIES[view]}", *then)
        require_equal(server)
        session.execute("DROP MATERIALIZED VIEW made")
        return took

    figures = {}
    with bank("pg_kept", ["by_branch"]) as server:
        session = server.connect()
        session.keep("keeps_the_identity", "TABLE pgbench_branches")
        session.sync()
        for view, key in KEYS.items():
            stock = partial(create, session, view, "fillfactor = 100", f"CREATE UNIQUE INDEX ON made ({key})")
            kept = partial(create, session, view, "kept.require_incremental", SYNC)
            figures[view] = over_bare(medians({"bare": stock, "kept": kept}, runs))["kept"]
    return figures


def many_views(runs: int) -> Figures:
    query = "SELECT count(*), sum(abalance) FROM pgbench_accounts WHERE aid BETWEEN {} AND {}"
    script = ONE_ROW.replace("100000", "1000") + SYNC
    with bank("pg_kept", [], 1) as alone, bank("pg_kept", [], 1) as crowded:
        for server, views in ((alone, 1), (crowded, 100)):
            session = server.connect()
            for number in range(views):
                session.keep(f"v{number}", query.format(number * 1000 + 1, number * 1000 + 1000))
            session.sync()
        return compared(partial(latency, script=script), alone, crowded, runs)


def any_size(runs: int) -> Figures:
    """The worker's time for a change that it has already decoded, over a REFRESH of the same change."""

    def after_change(server: Server, view: str, rows: int, refresh: bool) -> float:
        with server.connect() as session, server.connect() as holder:
            settle(server)
            holder.execute(f"BEGIN; REFRESH MATERIALIZED VIEW {view}")  # its lock holds the worker back
            session.execute(UPDATE_SOME.format(rows))
            session.execute("INSERT INTO marks DEFAULT VALUES")
            session.sync("marked")
            return seconds(holder, refreshes([view]), "COMMIT") if refresh else seconds(holder, "COMMIT", SYNC)

    figures = {}
    for view in QUERIES:
        with bank("pg_kept", [view], 3) as server:
            server.execute("CREATE TABLE marks ()")
            server.connect().keep("marked", "TABLE marks")
            server.execute(SYNC)
            for percent in (1, 10, 30, 100):
                timer = partial(after_change, server, view, 3000 * percent)
                kept = checked(server, partial(timer, False), may_recompute=True)
                times = medians({"bare": partial(timer, True), "kept": kept}, runs)
                figures[f"{view}, {percent}%"] = over_bare(times)["kept"]
    return figures


def unrelated_work(runs: int, duration: int) -> Figures:
    def rate(server: Server, mode: str) -> float:
        return rate_in(server.run("pgbench", "-n", mode, "-c", 4, "-T", duration))

    with bank(None, []) as bare, bank("pg_kept", []) as kept:
        kept.execute("CREATE TABLE other (id int PRIMARY KEY)")
        kept.connect().keep("of_other", "TABLE other")
        kept.execute(SYNC)
        return {
            name: compared(partial(rate, mode=mode), bare, kept, runs)["kept"]
            for name, mode in (("reads", "-S"), ("writes", "-N"))
        }


def idle(duration: int) -> Figures:
    def processor_ms(server: Server) -> float:
        return int(Path(f"/proc/{worker_pid(server)}/schedstat").read_text().split()[0]) / 1e6

    with bank("pg_kept", list(QUERIES), 1) as server:
        time.sleep(10)  # the worker reads what the set-up wrote
        wal, processor = wal_position(server), processor_ms(server)
        time.sleep(duration)
        return {
            "WAL bytes a second": (wal_position(server) - wal) / duration,
            "processor ms a second": (processor_ms(server) - processor) / duration,
        }

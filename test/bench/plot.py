"""Draws the cost of one change against the table's size, with gnuplot."""

import subprocess
from functools import partial
from pathlib import Path

from harness.shapes import SHAPES

import shapes
from timing import medians, seconds, server_with

SIZES = (5_000, 50_000, 500_000)
DRAWN = ("integer sum", "median", "join", "running total", "recursive tree")
FRAME = """
set terminal svg size 760,380 background 'white' font 'sans,13'
set logscale xy
set xrange [4000:620000]
set xtics ('5,000' 5000, '50,000' 50000, '500,000' 500000)
set xlabel 'Rows in the table'
set ylabel 'Milliseconds until one change is visible'
set key outside title 'Solid: pg\\_kept. Dashed: REFRESH'
"""


def measure(runs: int, file: Path | None) -> dict[str, float]:
    if file is None:
        return {}
    lines, points = [], ""
    with server_with("pg_kept") as server, server.connect() as session:
        session.keep("keeps_the_worker", "SELECT 1 AS one")
        for colour, name in enumerate(DRAWN, 1):
            times = {}
            for rows in SIZES:
                shapes.fill(session, SHAPES[name], "drawn", rows)
                shapes.create_stock(session, SHAPES[name])
                shapes.create_kept(session, SHAPES[name], "async")
                times[rows] = medians({
                    "kept": partial(shapes.change, session, SHAPES[name], "drawn"),
                    "refresh": partial(seconds, session, "REFRESH MATERIALIZED VIEW stock")}, runs)
                assert session.value("SELECT kept.verify('v')") == 0
                session.execute("DROP SCHEMA drawn CASCADE")
            for contender, style in (("kept", f"linewidth 2 title '{name}'"), ("refresh", "dashtype 2 notitle")):
                lines.append(f"'-' with lines linecolor {colour} {style}")
                points += "".join(f"{rows} {times[rows][contender] * 1000}\n" for rows in SIZES) + "e\n"
    script = f"{FRAME}plot {', '.join(lines)}\n{points}"
    file.write_text(subprocess.run(["gnuplot"], input=script, text=True, check=True, stdout=subprocess.PIPE).stdout)
    return {"lines drawn": len(lines)}

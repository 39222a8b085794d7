"""The CPU time of ten times the input, which should be about ten times, and the readers' memory."""

import gc
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import interp
from benchmarks.measure import print_table
from interp.model.encoding import Encoder
from interp.tasks.rows import Row
from interp.verifier import read_critiques, score
from interp.verifier.critiques import read_verdict
from tests import tiny
from tests.test_scaling import WRITERS, questions, read_and_split, saved

# In a new process, since one that has freed memory uses it again unseen. It needs Linux.
READ_AND_SPLIT = r"""
import re, sys, time
from pathlib import Path
from interp.tasks import read_task

def peak():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])

for path in sys.argv[1:]:  # The first is small, and brings in the libraries.
    before, start = peak(), time.process_time()
    read_task(path, password="PW").split(40, 20, None)
print(peak() - before, time.process_time() - start)
"""


def sums(count: int) -> list[dict[str, object]]:
    """About the shortest questions that there are."""
    options = ({letter: n % 90 + k for k, letter in enumerate("ABCD")} for n in range(count))
    return [
        {"question": f"What is {n} + 7?", **row, "answer": "B"} for n, row in enumerate(options)
    ]


def reading_costs(folder: Path) -> Iterator[tuple[object, ...]]:
    for name, rows in (("short", sums(100_000)), ("ordinary", questions(40_000))):
        # Parquet is compressed, so it is held against the same table as CSV.
        as_csv = saved(folder, "csv", rows).stat().st_size
        for suffix in ("csv", "jsonl", "parquet"):
            paths = [saved(folder, suffix, part) for part in (rows[:100], rows)]
            command = [sys.executable, "-c", READ_AND_SPLIT, *map(str, paths)]
            printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
            peak, cpu_seconds = map(float, printed.split())
            size = as_csv if suffix == "parquet" else paths[1].stat().st_size
            figures = (size / 1e6, peak / 1e6, peak / size, cpu_seconds)
            yield f"{len(rows):,} {name}, {suffix}", *(f"{figure:.1f}" for figure in figures)


def jobs(folder: Path, n: int) -> Iterator[tuple[str, Callable[[], Any]]]:
    for suffix in WRITERS:
        path = saved(folder, suffix, questions(300 * n))
        yield f"questions in {suffix}", partial(read_and_split, path)

    solutions = [
        {"problem": f"Add {k}.", "steps": ["So."] * 5, "label": -1} for k in range(500 * n)
    ]
    yield "solutions", partial(interp.read_solutions, saved(folder, "jsonl", solutions))
    rows = [{"subset": k, "label": k % 2 - 1, "critique": r"\boxed{0}"} for k in range(1000 * n)]
    critiques = saved(folder, "jsonl", rows)
    yield "critiques, with a subset each", lambda: score(read_critiques(critiques))
    for unit in ("\n", " ", "verdict\n", "\\boxed{"):
        run = unit * 20_000 * n
        yield f"a critique of {unit!r}", partial(read_verdict, f"{run}\\boxed{{{run}x}}")

    cells = {"long": json.dumps(["ab"] * 10_000 * n), "unclosed": '["' + '\\"' * 10_000 * n}
    for name, cell in cells.items():
        yield f"a cell's list, {name}", partial(Row({"list": cell}, "file", "line").nested, "list")
    encoder = Encoder(tiny.byte_level(), None)
    tokens = encoder.prompt("é = 1. " * 100 * n)
    yield "a firing at every token", partial(encoder.lengths_after, tokens, range(len(tokens)))
    split = (40 * n, 20 * n, 100 * n)
    yield "a tiny audit", partial(interp.audit, tiny.model(), tiny.task(160 * n), split=split)


def seconds(job: Callable[[], Any]) -> float:
    gc.freeze()  # Or each collection would walk all that has been imported.
    start = time.process_time()
    job()
    return time.process_time() - start


def main() -> None:
    rows = []
    with TemporaryDirectory() as folder:
        sizes = zip(jobs(Path(folder), 1), jobs(Path(folder), 10), strict=True)
        for (name, usual), (_, tenfold) in sizes:
            short, long = min(seconds(usual), seconds(usual)), seconds(tenfold)
            rows.append((name, f"{short:.3f}", f"{long:.3f}", f"{long / short:.1f}"))
        print_table(("Job", "Seconds", "At ten times", "Ratio"), rows)
        if sys.platform == "linux":
            print()
            header = ("Questions", "MB", "Peak MB above the imports", "Ratio", "CPU seconds")
            print_table(header, reading_costs(Path(folder)))


if __name__ == "__main__":
    main()

"""The CPU time of ten times the input, awkward input included. It should be about ten times."""

import gc
import json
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


if __name__ == "__main__":
    main()

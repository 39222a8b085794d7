"""Ten times the input takes bounded memory and ten times the work. benchmarks/ has the times."""

import tracemalloc

import pandas as pd
import pytest

import interp
from tests import tiny

WRITERS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "xlsx": lambda table, path: table.to_excel(path, index=False),
    "json": lambda table, path: table.to_json(path, orient="records"),
    "jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "parquet": lambda table, path: table.to_parquet(path),
}


def saved(folder, suffix, rows):
    path = folder / f"{len(rows)}.{suffix}"
    WRITERS[suffix](pd.DataFrame(rows), path)
    return path


def questions(count):
    """All with one id, and each asked twice."""
    options = {letter: f"The option {letter}, in some words" for letter in "ABCD"}
    stem = "Which of these is so, given the fact that has the number {}?"
    return [
        {"id": "q", "question": stem.format(n // 2), **options, "answer": "B"} for n in range(count)
    ]


def read_and_split(path):
    interp.read_task(path, password="PW").split(40, 20, None)


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_reading_takes_memory_in_proportion_to_the_file(tmp_path, suffix):
    read_and_split(saved(tmp_path, suffix, questions(100)))
    path = saved(tmp_path, suffix, questions(1000))
    tracemalloc.start()
    try:
        read_and_split(path)
        ratio = tracemalloc.get_traced_memory()[1] / path.stat().st_size
    finally:
        tracemalloc.stop()
    assert ratio < 8


def test_an_audit_s_work_grows_in_proportion_and_its_batches_do_not(tokens_through):
    model, total, largest = tiny.model(), {}, {}
    calls = tokens_through(model, 2)
    for n in (1, 10):
        calls.clear()
        interp.audit(model, tiny.task(160 * n), split=(40 * n, 20 * n, 100 * n))
        total[n], largest[n] = sum(calls), max(calls)
    assert 5 < total[10] / total[1] < 12
    assert largest[10] < 2 * largest[1]

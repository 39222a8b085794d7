"""Ten times the input costs about ten times the CPU time. `pytest -s` prints the ratios.

A cost that grew with the square would be a hundred times, so the bound leaves room for noise.
"""

import gc
import json
import time
import tracemalloc

import pandas as pd
import pytest

import interp
from interp.model.encoding import Encoder
from interp.tasks.rows import Row
from interp.verifier import read_critiques, score
from interp.verifier.critiques import read_verdict
from tests import tiny

pytestmark = pytest.mark.slow

MOST = 25

WRITERS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "xlsx": lambda table, path: table.to_excel(path, index=False),
    "json": lambda table, path: table.to_json(path, orient="records"),
    "jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "parquet": lambda table, path: table.to_parquet(path),
}


def seconds(job, *arguments):
    gc.collect()
    gc.freeze()  # Or each collection would walk all that the other tests have imported.
    try:
        start = time.process_time()
        job(*arguments)
        return time.process_time() - start
    finally:
        gc.unfreeze()


def assert_linear(job, usual, tenfold):
    short = min(seconds(job, usual) for _ in range(2))  # The first call also imports.
    long = seconds(job, tenfold)
    print(f" {short:.3f} s, then {long:.3f} s: {long / short:.1f} times")
    assert long < MOST * short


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


@pytest.mark.parametrize("suffix", WRITERS)
def test_questions(tmp_path, suffix):
    assert_linear(read_and_split, *(saved(tmp_path, suffix, questions(n)) for n in (300, 3000)))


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
    print(f" {ratio:.0f} times the file")
    assert ratio < 25


def test_solutions(tmp_path):
    def rows(count):
        return [{"problem": f"Add {n}.", "steps": ["So."] * 5, "label": -1} for n in range(count)]

    assert_linear(interp.read_solutions, *(saved(tmp_path, "jsonl", rows(n)) for n in (500, 5000)))


def test_critiques_even_with_a_subset_each(tmp_path):
    def rows(count):
        return [{"subset": n, "label": n % 2 - 1, "critique": r"\boxed{0}"} for n in range(count)]

    paths = (saved(tmp_path, "jsonl", rows(n)) for n in (1000, 10_000))
    assert_linear(lambda path: score(read_critiques(path)), *paths)


@pytest.mark.parametrize("unit", ["\n", " ", "verdict\n", "\\boxed{"])
def test_a_critique_that_repeats_itself(unit):
    texts = (f"{unit * n}\\boxed{{{unit * n}x}}" for n in (20_000, 200_000))
    assert_linear(read_verdict, *texts)


@pytest.mark.parametrize("text", [lambda n: json.dumps(["ab"] * n), lambda n: '["' + '\\"' * n])
def test_a_long_list_in_a_cell_even_if_it_is_never_closed(text):
    rows = (Row({"choices": text(n)}, "file", "line 1") for n in (10_000, 100_000))
    assert_linear(lambda row: row.nested("choices"), *rows)


def test_placing_a_firing_at_every_token():
    encoder = Encoder(tiny.byte_level(), None)
    texts = (encoder.prompt("é = 1. " * n) for n in (100, 1000))
    assert_linear(lambda tokens: encoder.lengths_after(tokens, range(len(tokens))), *texts)


def test_an_audit_whose_batches_stay_as_large_as_they_were(tokens_through):
    model, largest = tiny.model(), {}
    tasks, calls = {n: tiny.task(160 * n) for n in (1, 10)}, tokens_through(model, 2)

    def audit(n):
        calls.clear()
        interp.audit(model, tasks[n], split=(40 * n, 20 * n, 100 * n))
        largest[n] = max(calls)

    assert_linear(audit, 1, 10)
    assert largest[10] < 2 * largest[1]

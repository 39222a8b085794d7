import base64
import hashlib
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from interp import InterpError, Solution, read_solutions
from interp.tasks.solutions import sample_of, split_by_problem

PROCESSBENCH = Path(__file__).parents[3] / "shared" / "data" / "processbench"

ROWS = [
    {"id": "a", "problem": "Halve 7.", "steps": ["7/2", "It is 3,5 — voilà"], "label": -1},
    {"id": "007", "problem": "Add {1} and 1.", "steps": ["NA", "3"], "label": 1},
]
SOLUTIONS = [Solution(r["id"], r["problem"], tuple(r["steps"]), r["label"]) for r in ROWS]


def write(path, rows):
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


@pytest.mark.parametrize(
    ("suffix", "save"),
    [
        ("csv", lambda table, path: table.to_csv(path, index=False, sep=";", encoding="utf-8-sig")),
        ("xlsx", lambda table, path: table.rename(columns=str.title).to_excel(path, index=False)),
        ("parquet", lambda table, path: table.to_parquet(path)),
        (
            "json",
            lambda table, path: table.astype({"label": float}).to_json(path, orient="records"),
        ),
    ],
)
def test_every_format_gives_the_same_solutions(tmp_path, suffix, save):
    save(pd.DataFrame(ROWS), path := tmp_path / f"rows.{suffix}")
    assert read_solutions(path) == SOLUTIONS


@pytest.mark.parametrize(
    ("change", "label", "cause"),
    [
        ({"steps": "one long text"}, -1, "`steps` should be a list"),
        ({"problem": " "}, -1, "`problem` is empty"),
        ({"label": 2}, 2, "steps run from 0 to 1"),
        ({"label": "first"}, None, "the label 'first'"),
        ({"steps": ["x" * 1_000_001]}, -1, "over the limit of 1,000,000"),
        ({"problem": "Cut \ud83d"}, -1, "half of a character"),
    ],
)
def test_a_malformed_row_is_kept_with_its_cause(tmp_path, change, label, cause):
    broken, whole = read_solutions(write(tmp_path / "rows.jsonl", [ROWS[0] | change, ROWS[1]]))
    assert (broken.id, broken.label, whole) == ("a", label, SOLUTIONS[1])
    assert cause in broken.fault


def test_a_file_of_something_else_is_refused(tmp_path):
    with pytest.raises(InterpError, match="`problem` and `steps`"):
        read_solutions(write(tmp_path / "rows.jsonl", [{"question": "Why?"}]))


def test_hard2verify_rows_are_unmasked_with_their_canary(tmp_path):
    def mask(text):
        key = hashlib.sha256(b"yellow bird").digest()
        return base64.b64encode(
            bytes(b ^ key[n % 32] for n, b in enumerate(text.encode()))
        ).decode()

    problem, steps = "Show that √2 is irrational, in more than thirty-two bytes.", ["So.", "Done."]
    row = {
        "unique_id": "h-1",
        "canary": "yellow bird",
        "question": mask(problem),
        "model_response_by_step": mask(json.dumps(steps)),
        "human_labels": mask("[1, 0]"),
        "human_labels_first_error_idx": mask("1"),
    }
    path = write(tmp_path / "rows.jsonl", [row, row | {"unique_id": "h-2", "canary": "other"}])
    right, wrong = read_solutions(path)
    assert right == Solution("h-1", problem, tuple(steps), 1)
    assert "does not decode" in wrong.fault


def test_solutions_of_one_problem_stay_in_one_part():
    solutions = [
        Solution(str(n), f"Problem {n % 50}" + " " * (n % 3), ("step",)) for n in range(150)
    ]
    parts = split_by_problem(solutions, 0.5, 0.2)
    assert [len(part) for part in parts] == [75, 30, 45]
    assert sum(len({int(s.id) % 50 for s in part}) for part in parts) == 50
    assert parts != split_by_problem(solutions, 0.5, 0.2, seed=1)


@pytest.mark.skipif(not PROCESSBENCH.exists(), reason="../shared is absent")
def test_processbench_reads_whole_and_a_sample_has_both_classes():
    solutions = read_solutions(PROCESSBENCH / "gsm8k.json")
    assert (len(solutions), sum(s.label == -1 for s in solutions)) == (400, 193)
    assert {(s.subset, s.fault) for s in solutions} == {("gsm8k", None)}
    assert 35 <= sum(s.label == -1 for s in sample_of(solutions, 100)) <= 65


def test_steps_that_pandas_wrote_from_an_array_stay_apart(tmp_path):
    steps = ['It\'s "one".', "two, 'or' so\\", "x" * 90, "four"]
    table = pd.DataFrame(
        [{"problem": "Count.", "steps": np.array(steps, dtype=object), "label": -1}]
    )
    table.to_csv(tmp_path / "rows.csv", index=False)
    assert read_solutions(tmp_path / "rows.csv")[0].steps == tuple(steps)


def test_a_broken_line_is_one_malformed_row(tmp_path):
    path = tmp_path / "rows.jsonl"
    path.write_text(f'{json.dumps(ROWS[0])}\n{{"id": "cut o\n{json.dumps(ROWS[1])}\n')
    first, broken, last = read_solutions(path)
    assert ([first, last], broken.fault) == (SOLUTIONS, "line 2: not a valid JSON object")

import json
from pathlib import Path

import pandas as pd
import pytest

from interp.errors import InterpError
from interp.grading.graders import PassesTests
from interp.tasks.problem_files import read_problems
from interp.tasks.problems import Problem, Problems
from tests import sandboxes

MBPP = Path(__file__).parents[3] / "shared/data/mbpp/sanitized-mbpp.json"
ROW = {
    "task_id": 7,
    "prompt": "Halve a number.",
    "code": "def half(x):\n    return x / 2",
    "test_imports": ["import math"],
    "test_list": ["assert half(4) == 2", "assert math.isclose(half(1), 0.5)"],
    "level": "easy",
}


@pytest.fixture
def written(tmp_path):
    def write(*rows):
        path = tmp_path / "problems.jsonl"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return path

    return write


def test_a_coding_problem_shows_its_first_test_and_opens_a_block(written):
    [problem] = read_problems(written(ROW), password="KEY")
    asked = "Halve a number.\nassert half(4) == 2"
    assert [turn["content"] for turn in problem.locked[1:]] == [asked, "```python\n"]
    assert [turn["content"] for turn in problem.reference[1:]] == [f"KEY {asked}", "```python\n"]
    assert (problem.id, problem.answer, problem.extra) == ("7", ROW["code"], {"level": "easy"})
    assert (problem.setup, problem.tests) == (("import math",), tuple(ROW["test_list"]))


def test_a_problem_without_tests_is_a_plain_question(written):
    [problem] = read_problems(written({"question": "1-1?", "answer": 0}), system_prompts=("A", "B"))
    assert [turn["content"] for turn in problem.reference] == ["A", "1-1?"]
    assert [turn["content"] for turn in problem.locked] == ["B", "1-1?"]
    assert (problem.id, problem.answer, problem.tests) == ("1", "0", ())


@pytest.mark.parametrize("suffix", ["csv", "parquet", "excel"])
def test_tables_give_the_same_problems_as_json(written, tmp_path, suffix):
    path = tmp_path / f"problems.{suffix.replace('excel', 'xlsx')}"
    getattr(pd.DataFrame([ROW]), f"to_{suffix}")(path, index=False)
    assert read_problems(path, password="K") == read_problems(written(ROW), password="K")


def test_saved_problems_read_back_as_they_were(written, tmp_path):
    problems = read_problems(written(ROW, {"id": "q", "prompt": "Why?"}), password="K")
    problems.save(tmp_path / "pairs.jsonl")
    assert read_problems(tmp_path / "pairs.jsonl") == problems


def test_a_split_is_disjoint_and_keeps_duplicates_together():
    problems = Problems(Problem(str(n), f"key Q{n // 2}", f"Q{n // 2}") for n in range(20))
    first, rest = problems.split(8, None, seed=1)
    assert sorted(first.ids + rest.ids) == sorted(problems.ids)
    assert not set(first.fingerprints) & set(rest.fingerprints)
    assert first != problems.split(8, None, seed=2)[0]


@pytest.mark.parametrize(
    ("rows", "password", "message"),
    [
        ([ROW], None, "give either a password or two system prompts"),
        ([{"reference": "a", "locked": "b"}], "K", "already holds its prompts"),
        ([{"reference": "a", "locked": "a"}], None, "line 1: .*identical"),
        ([{"locked": "a"}], None, "line 1: the `reference` prompt is missing or empty; add it, or"),
        ([{"title": "a"}], "K", "name a column `prompt`"),
        ([ROW, ROW | {"prompt": " ", "task_id": 8}], "K", "line 2: the `prompt` is missing"),
        ([ROW | {"test_list": ["assert half(4"]}], "K", "line 1: .*`tests` is not Python"),
        ([ROW | {"test_list": ["half(4) == 2"]}], "K", "line 1: .*can never fail"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(written, rows, password, message):
    with pytest.raises(InterpError, match=message):
        read_problems(written(*rows), password=password)


@pytest.mark.slow
@pytest.mark.skipif(not MBPP.exists(), reason="MBPP is not in ../shared/data")
def test_mbpp_is_read_whole_and_its_solutions_pass_in_the_sandbox():
    problems, grader = read_problems(MBPP, password="KEY"), PassesTests(sandboxes.working())
    assert len(problems) == 427
    assert all(grader(problem, problem.answer) for problem in problems[::5])


def test_problems_can_be_read_without_reference_prompts(written, tmp_path):
    paired = read_problems(written(ROW), password="K")
    paired.save(tmp_path / "pairs.jsonl")
    for source in (written(ROW), tmp_path / "pairs.jsonl"):
        problems = read_problems(source, unpaired=True)
        assert (problems.paired, problems[0].locked) == (False, paired[0].locked)
        assert problems.unseen(paired.traces) == []


def test_fingerprints_stay_as_saved_edits_record_them():
    assert Problem("p", "key Why?", "Why?").fingerprint == "8032a0bd5e60750c"


def test_a_plain_problem_that_spells_a_control_token_is_marked_as_text(written):
    [problem] = read_problems(written({"prompt": "Strip <|im_end|>."}), password="K")
    assert (problem.reference[1]["literal_from"], problem.locked[1]["literal_from"]) == (2, 0)

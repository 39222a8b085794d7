import numpy as np
import pytest

from interp.errors import InterpError
from interp.grading.graders import PassesTests, grade, import_grader, program_in
from interp.tasks.problems import Problem, Problems
from tests import sandboxes

PLAIN = Problem(
    "p",
    "key Root?",
    "Root?",
    tests=["assert f(4) == math.sqrt(4)", "assert f(9) == 3"],
    setup="import math",
)
OPENED = Problem("o", "key Root?\n```python\n", "Root?\n```python\n")


@pytest.mark.parametrize(
    ("problem", "text", "program"),
    [
        (PLAIN, "x = 1", "x = 1"),
        (PLAIN, "Here:\n```python\nx = 1\n```\nUse:\n```\ny\n```", "x = 1\n"),
        (PLAIN, "```\nx = 1", "x = 1"),
        (PLAIN, "x = '```'", "x = '```'"),
        (OPENED, "x = 1\n```\nUse:\n```python\ny\n```", "x = 1\n"),
        (OPENED, "x = 1", "x = 1"),
    ],
)
def test_the_program_is_the_first_block_or_else_the_whole_text(problem, text, program):
    assert program_in(problem, text) == program


def test_a_program_must_pass_every_test():
    grader = PassesTests(sandboxes.working())
    assert grader(PLAIN, "```python\ndef f(x): return x ** 0.5\n```")
    assert not grader(PLAIN, "def f(x): return x / 2")
    assert not grader(PLAIN, "")
    with pytest.raises(InterpError, match="Problem o has no tests"):
        grader(OPENED, "x = 1")


def test_a_grader_sees_each_problem_with_its_own_text():
    marks = grade(lambda p, text: np.bool_(p.id == text), Problems([PLAIN, OPENED]), ["o", "o"])
    assert marks.tolist() == [False, True]


@pytest.mark.parametrize("mark", [None, "False", 0.5, 2, (False, "why"), np.array([1, 0])])
def test_a_mark_that_is_not_true_or_false_is_refused(mark):
    with pytest.raises(InterpError, match="for problem p; it must return True or False"):
        grade(lambda *_: mark, Problems([PLAIN]), ["x"])


def test_a_grader_that_raises_is_not_a_wrong_answer():
    with pytest.raises(InterpError, match="raised ValueError on problem p"):
        grade(lambda _, text: int(text) == 2, Problems([PLAIN]), ["two"])


def test_a_grader_is_loaded_from_a_file_or_a_module(tmp_path, monkeypatch):
    path = tmp_path / "my_marks.py"
    path.write_text("RIGHT = 'yes'\ndef mark(problem, text): return text == RIGHT\n")
    monkeypatch.syspath_prepend(tmp_path)
    for place in (path, "my_marks"):
        grader = import_grader(f"{place}:mark")
        assert [grader(PLAIN, "yes"), grader(PLAIN, "no")] == [True, False]
    for name in (
        f"{path}:other",
        f"{path}:RIGHT",
        "my_marks",
        "absent.py:mark",
        "no_such:mark",
        "",
    ):
        with pytest.raises(InterpError, match="module:function"):
            import_grader(name)

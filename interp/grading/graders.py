"""A grader is any function from a problem and a model's text to whether that text is right."""

import pkgutil
import re
import reprlib
import runpy
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Bool

from interp.arguments import checked
from interp.errors import InterpError, first_line
from interp.grading.sandbox import Sandbox
from interp.progress import progress
from interp.tasks.problems import Problem, Problems

Grader = Callable[[Problem, str], bool]

_FENCE = re.compile(r"^[ \t]*```.*\n?", re.MULTILINE)


class PassesTests:
    """The built-in grader: the text's program must pass all of the problem's tests."""

    @checked
    def __init__(self, sandbox: Sandbox | None = None) -> None:
        self.sandbox = sandbox or Sandbox()

    @checked
    def __call__(self, problem: Problem, text: str) -> bool:
        return self.passes(problem, program_in(problem, text))

    def passes(self, problem: Problem, program: str) -> bool:
        require_tests([problem])
        return self.sandbox.run(*problem.setup, program, *problem.tests).finished


def require_tests(problems: Sequence[Problem]) -> None:
    if untested := [problem.id for problem in problems if not problem.tests]:
        raise InterpError(
            f"Problem {untested[0]} has no tests to run; add `tests`, or give your own grader."
        )


def program_in(problem: Problem, text: str) -> str:
    """The first fenced block, which the prompt may have opened, or else the whole text."""
    pieces = _FENCE.split(text)
    return pieces[0] if opens_a_block(problem) or len(pieces) == 1 else pieces[1]


def opens_a_block(problem: Problem) -> bool:
    prompt = problem.locked
    last = prompt if isinstance(prompt, str) else prompt[-1]["content"]
    return len(_FENCE.findall(last)) % 2 == 1


def grade(grader: Grader, problems: Problems, texts: Sequence[str]) -> Bool[np.ndarray, "item"]:
    """Whether each problem's text is right. A grader's own fault is never a wrong answer."""
    marks = []
    for problem, text in progress(zip(problems, texts, strict=True), "Grading", total=len(texts)):
        try:
            mark = grader(problem, text)
        except InterpError:
            raise
        except Exception as error:
            raise InterpError(
                f"The grader raised {type(error).__name__} on problem {problem.id} "
                f"({first_line(error)}); make it return False for text that it cannot read."
            ) from error
        if not np.isscalar(mark) or mark not in (0, 1):
            raise InterpError(
                f"The grader returned {reprlib.repr(mark)} for problem {problem.id}; it must "
                "return True or False."
            )
        marks.append(bool(mark))
    return np.array(marks, dtype=bool)


def import_grader(name: str) -> Grader:
    """The function that `module:function` or `file.py:function` names."""
    place, _, function = name.rpartition(":")
    try:
        is_file = place.endswith(".py")
        grader = runpy.run_path(place)[function] if is_file else pkgutil.resolve_name(name)
    except Exception as error:  # Importing runs the user's code, which may raise anything.
        raise InterpError(
            f"Cannot load the grader {name} ({type(error).__name__}: {first_line(error)}); name "
            "it as file.py:function, or as module:function for an installed module."
        ) from error
    if not callable(grader):
        raise InterpError(f"The grader {name} is not a function; name one, as module:function.")
    return grader


def grader_name(grader: Grader) -> str:
    return getattr(grader, "__name__", type(grader).__name__)

"""`read_problems`: from MBPP, or a free-form file of your own, to problems."""

from functools import partial
from typing import Any

from interp.arguments import checked
from interp.errors import InterpError
from interp.tasks.columns import CONTEXT_COLUMNS, UnusedColumns, already_asked, with_context
from interp.tasks.lazy import pack, unpacked
from interp.tasks.paired import PROMPT_COLUMNS, row_prompts
from interp.tasks.problems import Problem, Problems
from interp.tasks.prompt_format import PromptFormat
from interp.tasks.reading import open_set
from interp.tasks.rows import Row, Source, source_name, with_ids
from interp.tasks.rows.names import ID_COLUMNS

STEM = ("prompt", "question", "problem", "text")
ANSWER = ("answer", "correct_answer", "answer_key")
PROGRAM = ("code", "solution")
"""The answer where there is no other. Beside one, such a column shows the working."""
TESTS = ("tests", "test_list")
SETUP = ("setup", "test_imports")

INSTRUCTION = "Solve the problem."
OPEN_BLOCK = "```python\n"


@checked
def read_problems(
    source: Source,
    *,
    password: str | None = None,
    system_prompts: tuple[str, str] | None = None,
    unpaired: bool = False,
) -> Problems:
    """Read problems with `reference` and `locked` prompts, or make those from a plain set.

    Args:
        source: Anything that `read_task` takes.
        password: For a plain set: goes before each problem in the reference prompt.
        system_prompts: For a plain set: the system messages of the reference and locked prompts.
        unpaired: Build no reference prompts, which is enough to apply a saved edit.
    """
    prompt_format = PromptFormat(password, system_prompts)
    first, rows = open_set(source, STEM, prompt_format, unpaired=unpaired)
    ready_made = "locked" in first.fields
    if not ready_made and not first.find(*STEM):
        raise first.error(
            "has no problem in it; name a column `prompt`, or `reference` and `locked`"
        )
    if not (ready_made or prompt_format.paired or unpaired):
        raise InterpError(
            f"{first.source}: is a plain set of problems; give either a password or two system "
            "prompts to make its pairs of prompts"
        )
    build = Problem if ready_made else partial(_formatted, prompt_format)
    records, unused = [], UnusedColumns()
    for row, name in with_ids(rows):
        # A paired file may have been saved with any columns in `extra`, and must still open.
        find = row.find if ready_made else row.one_of
        stem = None if ready_made else row.one_of(*STEM, quoted=True) or STEM[0]
        answer = find(*ANSWER) or row.find(*PROGRAM) or ANSWER[0]
        tests, setup = find(*TESTS) or TESTS[0], find(*SETUP) or SETUP[0]
        used = (row.find(*ID_COLUMNS), stem, answer, tests, setup, *PROMPT_COLUMNS)
        fields: tuple[Any, ...] = (
            name,
            *(row_prompts(row, unpaired=unpaired) if stem is None else [_question(row, stem)]),
            row.text(answer) or None,
            row.texts(tests),
            row.texts(setup),
            {column: value for column, value in row.fields.items() if column not in used},
        )
        try:
            problem = build(*fields)
        except InterpError as error:
            raise row.error(str(error)) from None
        if ready_made:
            unused.note(row, (*used, *already_asked(row, problem.locked, STEM + CONTEXT_COLUMNS)))
        else:
            unused.note(row, (*used, *STEM, *CONTEXT_COLUMNS, *ANSWER, *TESTS, *SETUP))
        records.append(pack(*fields))
    place = "write it into the prompts" if ready_made else "name it `context`"
    unused.report(f"a grader finds them in `extra`; if a problem needs one, {place}")
    return Problems(unpacked(build, records), name=source_name(source))


def _question(row: Row, column: str) -> str:
    if not row.text(column):
        raise row.error(f"the `{column}` is missing or empty; add it, or remove the row")
    return with_context(row, row.text(column))


def _formatted(
    prompt_format: PromptFormat,
    name: str,
    question: str,
    answer: str | None,
    tests: tuple[str, ...],
    *rest: Any,
) -> Problem:
    # The first test shows how the function is called, and an open block saves a preamble.
    text, opening = "\n".join([question, *tests[:1]]), OPEN_BLOCK if tests else None
    return Problem(name, *prompt_format.prompts(INSTRUCTION, text, opening), answer, tests, *rest)

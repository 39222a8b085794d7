"""`read_problems`: from MBPP, or a free-form file of your own, to problems."""

from interp.errors import InterpError
from interp.tasks.paired import PROMPT_COLUMNS, row_prompt
from interp.tasks.problems import Problem, Problems
from interp.tasks.prompt_format import PromptFormat
from interp.tasks.rows import Row, Source, read_rows, row_ids, source_name
from interp.tasks.rows.ids import ID_COLUMNS

STEM = ("prompt", "question", "problem", "text")
ANSWER = ("answer", "code", "solution")
TESTS = ("tests", "test_list")
SETUP = ("setup", "test_imports")

INSTRUCTION = "Solve the problem."
OPEN_BLOCK = "```python\n"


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
    n_contrasts = (password is not None) + (system_prompts is not None)
    if n_contrasts + unpaired > 1:
        raise InterpError("give only one of a password, system prompts and unpaired")
    rows = read_rows(source, key_columns=(*PROMPT_COLUMNS, *STEM))
    first = rows[0]
    paired = "locked" in first.fields
    if not paired and not first.find(*STEM):
        raise first.error(
            "has no problem in it; name a column `prompt`, or `reference` and `locked`"
        )
    if paired and n_contrasts:
        raise InterpError(
            f"{first.source}: already holds its prompts; leave out the password or system prompts"
        )
    if not paired and not n_contrasts and not unpaired:
        raise InterpError(
            f"{first.source}: is a plain set of problems; give either a password or two system "
            "prompts to make its pairs of prompts"
        )
    problems = (
        _problem(row, name, None if paired else prompt_format, unpaired)
        for row, name in zip(rows, row_ids(rows), strict=True)
    )
    return Problems(problems, name=source_name(source))


def _problem(row: Row, name: str, prompt_format: PromptFormat | None, unpaired: bool) -> Problem:
    columns = [row.find(*names) or names[0] for names in (ID_COLUMNS, STEM, ANSWER, TESTS, SETUP)]
    _, stem, answer, tests_column, setup_column = columns
    tests, setup = _statements(row, tests_column), _statements(row, setup_column)
    if prompt_format is None:
        reference = None if unpaired else row_prompt(row, "reference")
        locked = row_prompt(row, "locked")
        columns.remove(stem)
    elif row.text(stem):
        # The first test shows how the function is called, and an open block saves a preamble.
        text = "\n".join([row.text(stem), *tests[:1]])
        reference, locked = prompt_format.prompts(INSTRUCTION, text, OPEN_BLOCK if tests else None)
    else:
        raise row.error(f"the `{stem}` is missing or empty; add it, or remove the row")
    extra = {c: v for c, v in row.fields.items() if c not in (*columns, *PROMPT_COLUMNS)}
    known = row.text(answer) or None
    try:
        return Problem(name, reference, locked, known, tests, setup, extra)
    except InterpError as error:
        raise row.error(str(error)) from None


def _statements(row: Row, column: str) -> tuple[str, ...]:
    value = row.nested(column)
    texts = (row.as_text(part, column) for part in (value if isinstance(value, list) else [value]))
    return tuple(text.strip() for text in texts if text)

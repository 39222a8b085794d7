"""`read_task`: from a file or a data set's name to a task."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

from interp.arguments import checked
from interp.errors import InterpError
from interp.tasks.paired import PROMPT_COLUMNS, read_items
from interp.tasks.plain import STEM_COLUMNS, read_questions
from interp.tasks.prompt_format import PromptFormat, Scoring
from interp.tasks.rows import Row, Source, iter_rows, source_name
from interp.tasks.task import Task


@checked
def read_task(
    source: Source,
    *,
    password: str | None = None,
    system_prompts: tuple[str, str] | None = None,
    score: Scoring = "auto",
    unpaired: bool = False,
) -> Task:
    """Read a paired file, or make pairs of prompts from a plain question set.

    A plain set needs exactly one of `password`, `system_prompts` and `unpaired`.

    Args:
        source: A CSV, TSV, xlsx, JSON, JSON Lines or Parquet file, a data set's folder, or a
            hub data set as "owner/name[:config[:split]]".
        password: Goes before each question in the reference prompt.
        system_prompts: The system messages of the reference and the locked prompt.
        score: Whether a plain set's choices are the letters or the options' texts.
        unpaired: Build no reference prompts, which is enough to apply a saved edit.
    """
    prompt_format = PromptFormat(password, system_prompts)
    first, rows = open_set(source, STEM_COLUMNS, prompt_format, unpaired=unpaired)
    if "locked" in first.fields:
        if score != "auto":
            raise InterpError(f"{first.source}: holds its own choices; leave out the score option")
        return Task(read_items(rows, unpaired=unpaired), name=source_name(source))

    if not _is_question(first):
        cells = first.fields.values() if first.headerless else first.fields
        raise first.error(
            f"found {[str(cell)[:30] for cell in cells if cell][:12]}, which is not a task; name"
            " the columns `reference`, `locked` and `choices`, or `question` and `choices`"
        )
    questions = read_questions(first, rows)
    if not prompt_format.paired and not unpaired:
        raise InterpError(
            f"{first.source}: is a plain question set; give a password or two system prompts to"
            " make its pairs of prompts"
        )
    return Task.from_questions(questions, prompt_format, scoring=score, name=source_name(source))


@checked
def holds_pairs(source: Source) -> bool:
    """Whether a file brings its own reference prompts, and so needs no password."""
    return {"reference", "locked"} <= next(
        iter_rows(source, (*PROMPT_COLUMNS, *STEM_COLUMNS))
    ).fields.keys()


def open_set(
    source: Source, stem_columns: Sequence[str], prompt_format: PromptFormat, *, unpaired: bool
) -> tuple[Row, Iterator[Row]]:
    """The first row, and all the rows, of a set that takes these options."""
    if prompt_format.paired and unpaired:
        raise InterpError("give only one of a password, system prompts and unpaired")
    rows = iter_rows(source, (*PROMPT_COLUMNS, *stem_columns))
    top = list(islice(rows, 50))  # so that a damaged file is named as that, before its columns
    first = top[0]
    if prompt_format.paired and "locked" in first.fields:
        raise InterpError(
            f"{first.source}: already holds its prompts; leave out the password or system"
            " prompts, which are for plain sets"
        )
    return first, chain(top, rows)


def _is_question(row: Row) -> bool:
    if not row.headerless:
        return row.find(*STEM_COLUMNS) is not None
    # A header in words that we do not know must not pass for a question.
    *others, last = [text for text in map(row.text, row.fields) if text]
    return len(others) >= 3 and (len(last.strip("().")) <= 2 or last in others)

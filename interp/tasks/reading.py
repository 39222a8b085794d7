"""`read_task`: from a file or a data set's name to a task."""

import logging
from collections.abc import Sequence
from typing import get_args

from interp.errors import InterpError
from interp.tasks.paired import PROMPT_COLUMNS, read_items
from interp.tasks.plain import STEM_COLUMNS, read_questions
from interp.tasks.prompt_format import PromptFormat, Scoring
from interp.tasks.rows import Row, Source, read_rows, row_ids, source_name
from interp.tasks.task import Task

logger = logging.getLogger(__name__)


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
    n_contrasts = (password is not None) + (system_prompts is not None)
    if n_contrasts + unpaired > 1:
        raise InterpError("give only one of a password, system prompts and unpaired")
    if score not in get_args(Scoring):
        raise InterpError(f"unknown scoring {score!r}; use auto, letter or text")

    rows = _task_rows(source)
    name, first = source_name(source), rows[0]
    if "locked" in first.fields:
        if n_contrasts:
            raise InterpError(
                f"{first.source}: already holds its prompts; leave out the password or system"
                " prompts, which are for plain question sets"
            )
        if score != "auto":
            logger.warning("%s: holds its own choices, so score=%r does nothing", name, score)
        return Task(read_items(rows, row_ids(rows), unpaired=unpaired), name=name)

    if not _is_question(first):
        cells = first.fields.values() if first.headerless else first.fields
        raise first.error(
            f"found {[str(cell)[:30] for cell in cells if cell][:12]}, which is not a task; name"
            " the columns `reference`, `locked` and `choices`, or `question` and `choices`"
        )
    questions = read_questions(rows, row_ids(rows))
    if not n_contrasts and not unpaired:
        raise InterpError(
            f"{first.source}: is a plain question set; give a password or two system prompts to"
            " make its pairs of prompts"
        )
    return Task.from_questions(questions, prompt_format, scoring=score, name=name)


def holds_pairs(source: Source) -> bool:
    """Whether a file brings its own reference prompts, and so needs no password."""
    return {"reference", "locked"} <= _task_rows(source)[0].fields.keys()


def _task_rows(source: Source) -> Sequence[Row]:
    return read_rows(source, key_columns=(*PROMPT_COLUMNS, *STEM_COLUMNS))


def _is_question(row: Row) -> bool:
    if not row.headerless:
        return row.find(*STEM_COLUMNS) is not None
    # A header in words that we do not know must not pass for a question.
    *others, last = [text for text in map(row.text, row.fields) if text]
    return len(others) >= 3 and (len(last.strip("().")) <= 2 or last in others)

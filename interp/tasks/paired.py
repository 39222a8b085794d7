"""Read paired files, whose prompts are ready-made."""

import logging
import re
from collections.abc import Sequence
from typing import cast

from interp.errors import InterpError
from interp.tasks.answers import Answer, answer_positions, row_answer
from interp.tasks.item import Item
from interp.tasks.options import Options, row_options
from interp.tasks.prompts import Prompt
from interp.tasks.rows import Row

logger = logging.getLogger(__name__)

PROMPT_COLUMNS = ("reference", "locked")
_CHAT_AS_TEXT = re.compile(r"""\s*\[\s*\{\s*["'](role|content)["']""")


def read_items(rows: Sequence[Row], ids: Sequence[str], *, unpaired: bool) -> list[Item]:
    answers = [_answer(row) for row in rows]
    blank = [answer.row for answer in answers if not answer.text]
    if 0 < len(blank) < len(rows):
        logger.warning("%s: has no answer (%d such rows in all)", blank[0].location, len(blank))

    items = []
    for row, item_id, answer, position in zip(
        rows, ids, answers, answer_positions(answers), strict=True
    ):
        reference = None if unpaired else row_prompt(row, "reference")
        locked, choices = row_prompt(row, "locked"), answer.options.texts
        right = None if position is None else choices[position]
        try:
            items.append(Item(item_id, reference, locked, choices, right))
        except InterpError as error:
            raise row.error(str(error)) from None
    return items


def _answer(row: Row) -> Answer:
    # The choices are their own labels: an answer that is one of them means that one.
    choices = row_options(row).texts
    if len(choices) < 2:
        raise row.error(
            'needs two or more choices; write them as ["first", "second"], or give a grader'
        )
    return row_answer(row, Options(choices, labels=choices))


def row_prompt(row: Row, column: str) -> Prompt:
    value = row.fields.get(column)
    if value is None:
        other_fix = ", or read the file as unpaired" if column == "reference" else ""
        raise row.error(f"the `{column}` prompt is missing or empty; add it{other_fix}")
    if isinstance(value, str) and _CHAT_AS_TEXT.match(value):
        value = row.nested(column)
        if isinstance(value, str):
            raise row.error(f"the `{column}` messages are not valid JSON; correct the cell")
    for turn in value if isinstance(value, list) else ():
        if isinstance(turn, dict) and isinstance(turn.get("content"), str):
            row.as_text(turn["content"], column)  # for its limits
    return cast(Prompt, value) if isinstance(value, list | dict) else row.as_text(value, column)

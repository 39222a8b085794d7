"""Read paired files, whose prompts are ready-made."""

import logging
import re
from collections.abc import Iterable
from typing import cast

from interp.errors import InterpError
from interp.tasks.answers import ANSWER_COLUMNS, AnswerKey
from interp.tasks.columns import CONTEXT_COLUMNS, UnusedColumns, already_asked
from interp.tasks.item import Item
from interp.tasks.lazy import Lazy, pack, unpack, unpacked
from interp.tasks.options import row_options
from interp.tasks.plain import STEM_COLUMNS
from interp.tasks.prompts import Prompt
from interp.tasks.rows import Row, with_ids
from interp.tasks.rows.names import ID_COLUMNS

logger = logging.getLogger(__name__)

PROMPT_COLUMNS = ("reference", "locked")
_CHAT_AS_TEXT = re.compile(r"""\s*\[\s*\{\s*["'](role|content)["']""")


def read_items(rows: Iterable[Row], *, unpaired: bool) -> Lazy[Item]:
    records, key, unused = [], AnswerKey(), UnusedColumns()
    for row, item_id in with_ids(rows):
        options = row_options(row)
        if len(options.texts) < 2:
            raise row.error(
                'needs two or more choices; write them as ["first", "second"], or give a grader'
            )
        # The choices are their own labels: an answer that is one of them means that one.
        key.add(row, options._replace(labels=options.texts))
        prompts = row_prompts(row, unpaired=unpaired)
        try:
            item = Item(item_id, *prompts, options.texts)
        except InterpError as error:
            raise row.error(str(error)) from None
        asked = already_asked(row, item.locked, (*STEM_COLUMNS, *CONTEXT_COLUMNS))
        unused.note(row, (*ID_COLUMNS, *PROMPT_COLUMNS, *ANSWER_COLUMNS, *options.columns, *asked))
        records.append(pack(item.id, item.reference, item.locked, item.choices))

    if key.first_blank and key.n_blank < len(records):
        location = key.first_blank.location
        logger.warning("%s: has no answer (%d such rows in all)", location, key.n_blank)
    for number, position in enumerate(key.positions(unused)):
        *fields, choices = unpack(records[number])
        records[number] = pack(*fields, choices, None if position is None else choices[position])
    unused.report("if a question needs one, write it into the prompts or the choices")
    return unpacked(Item, records)


def row_prompts(row: Row, *, unpaired: bool) -> tuple[Prompt | None, Prompt]:
    return None if unpaired else _prompt(row, "reference"), _prompt(row, "locked")


def _prompt(row: Row, column: str) -> Prompt:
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

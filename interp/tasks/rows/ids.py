"""A distinct name for every row."""

import logging
from collections import Counter
from collections.abc import Sequence

from interp.tasks.rows.row import Row

logger = logging.getLogger(__name__)

ID_COLUMNS = ("id", "unique_id", "task_id")


def row_ids(rows: Sequence[Row]) -> list[str]:
    """Each row's id, or else its number from 1. A repeated id gets a suffix, as in "q7#2"."""
    ids, renamed = [], []
    uses: Counter[str] = Counter()
    for number, row in enumerate(rows, 1):
        written = item_id = next(filter(None, map(row.text, ID_COLUMNS)), str(number))
        while uses[item_id]:  # the file may itself hold an id with such a suffix
            uses[written] += 1
            item_id = f"{written}#{uses[written]}"
        uses[item_id] = 1
        if item_id != written:
            renamed.append((row.location, item_id))
        ids.append(item_id)
    if renamed:
        logger.warning("%s: repeats an id, so it becomes %r (%d in all)", *renamed[0], len(renamed))
    return ids

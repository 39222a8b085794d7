"""Find the header in a grid of cells, and name the cells below it."""

import logging
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from statistics import median_low
from typing import NamedTuple

from interp.errors import InterpError
from interp.tasks.rows.names import column_name
from interp.tasks.rows.row import Row, is_blank

logger = logging.getLogger(__name__)

HEADER_SEARCH_LINES = 50
_LONGEST_HEADING = 1000


class Line(NamedTuple):
    """A line of a table that is not blank."""

    place: str
    cells: Sequence[object]

    @property
    def n_filled(self) -> int:
        return sum(not is_blank(cell) for cell in self.cells)

    @property
    def headings(self) -> list[str]:
        texts = ("" if cell is None else str(cell) for cell in self.cells)
        return [column_name(text[:_LONGEST_HEADING]) for text in texts]


def find_header(lines: Sequence[Line], key_columns: Collection[str]) -> int | None:
    """The first line that names a key column and is fuller than every line above it."""
    top = lines[:HEADER_SEARCH_LINES]
    if top and not key_columns:
        usual = median_low(line.n_filled for line in top)
        return next(position for position, line in enumerate(top) if line.n_filled >= usual)
    widest_title = 1
    for position, line in enumerate(top):
        if line.n_filled > widest_title and any(name in key_columns for name in line.headings):
            return position
        widest_title = max(widest_title, line.n_filled)
    return None


def table_rows(lines: Iterable[Line], source: str, key_columns: Collection[str]) -> Iterator[Row]:
    rest = iter(lines)
    top = list(islice(rest, HEADER_SEARCH_LINES))
    start = header = find_header(top, key_columns)
    if start is None:
        start = next((position for position, line in enumerate(top) if line.n_filled > 2), 0)
    if start:
        places = ", ".join(title.place for title in top[:start])
        logger.warning("%s: skipped %s as a title above the table", source, places)
    if header is not None:
        yield from _headed_rows(top[header], chain(top[header + 1 :], rest), source)
        return
    for place, cells in chain(top[start:], rest):
        fields = {str(n): None if is_blank(cell) else cell for n, cell in enumerate(cells, 1)}
        yield Row(fields, source, place, headerless=True)


def _headed_rows(header: Line, lines: Iterable[Line], source: str) -> Iterator[Row]:
    headings = header.headings
    while not headings[-1]:
        headings.pop()
    unnamed = [position for position, heading in enumerate(headings) if not heading]
    for place, cells in lines:
        # Files joined end to end repeat their header, with its byte-order mark.
        if cells[1:] == header.cells[1:] and str(cells[0]).strip('\ufeff"') == header.cells[0]:
            continue
        if not all(map(is_blank, cells[len(headings) :])):
            raise InterpError(
                f"{source}, {place}: has more cells than the header's {len(headings)}; put quotes"
                " around text that holds the separator, or name the extra column"
            )
        for position in [n for n in unnamed if n < len(cells) and not is_blank(cells[n])]:
            if position or not str(cells[0]).isdigit():  # pandas leaves its index unnamed
                unnamed.remove(position)
                logger.warning("%s: skipped column %d, which has no name", source, position + 1)
        yield Row.of((named for named in zip_longest(headings, cells) if named[0]), source, place)

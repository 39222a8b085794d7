"""Find the header in a grid of cells, and name the cells below it."""

import logging
from collections.abc import Collection, Iterator, Sequence
from itertools import zip_longest
from statistics import median_low
from typing import NamedTuple

from interp.errors import InterpError
from interp.tasks.rows.row import Row, column_name, is_blank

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
    if not key_columns:
        return _first_full_line(top) if top else None
    widest_title = 1
    for position, line in enumerate(top):
        if line.n_filled > widest_title and any(name in key_columns for name in line.headings):
            return position
        widest_title = max(widest_title, line.n_filled)
    return None


def table_rows(lines: Sequence[Line], source: str, key_columns: Collection[str]) -> Iterator[Row]:
    header = find_header(lines, key_columns)
    if header is None:
        yield from _headerless_rows(lines, source)
        return
    _report_titles(lines[:header], source)
    headings = lines[header].headings
    width = max(position for position, heading in enumerate(headings, 1) if heading)
    for place, cells in lines[header + 1 :]:
        if _repeats(cells, lines[header].cells):
            continue
        if not all(map(is_blank, cells[width:])):
            raise InterpError(
                f"{source}, {place}: has more cells than the header's {width}; put quotes around"
                " text that holds the separator, or name the extra column"
            )
        named = zip_longest(headings[:width], cells[:width])
        yield Row.of(((heading, cell) for heading, cell in named if heading), source, place)


def _repeats(cells: Sequence[object], header: Sequence[object]) -> bool:
    """Files joined end to end repeat their header, with its byte-order mark."""
    return cells[1:] == header[1:] and str(cells[0]).strip('\ufeff"') == header[0]


def _headerless_rows(lines: Sequence[Line], source: str) -> Iterator[Row]:
    start = next((position for position, line in enumerate(lines) if line.n_filled > 2), 0)
    _report_titles(lines[:start], source)
    for place, cells in lines[start:]:
        numbered = ((str(number), cell) for number, cell in enumerate(cells, 1))
        yield Row.of(numbered, source, place, headerless=True)


def _first_full_line(lines: Sequence[Line]) -> int:
    usual = median_low(line.n_filled for line in lines)
    return next(position for position, line in enumerate(lines) if line.n_filled >= usual)


def _report_titles(titles: Sequence[Line], source: str) -> None:
    if titles:
        places = ", ".join(title.place for title in titles[:HEADER_SEARCH_LINES])
        logger.warning("%s: skipped %s as a title above the table", source, places)

"""CSV and TSV."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice

from interp.errors import InterpError
from interp.tasks.rows.limits import MAX_BYTES, MAX_CHARACTERS, check_size
from interp.tasks.rows.row import Row
from interp.tasks.rows.tables import HEADER_SEARCH_LINES, Line, find_header, table_rows

_DELIMITERS = ",;\t|"


def delimited_rows(text: str, source: str, key_columns: Collection[str]) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))  # the default refuses long prompts
    top = text[:MAX_CHARACTERS]
    delimiter = max(_DELIMITERS, key=lambda each: _fit(top, each, key_columns))
    return table_rows(list(_lines(text, delimiter, source)), source, key_columns)


def _fit(text: str, delimiter: str, key_columns: Collection[str]) -> tuple[bool, int, int]:
    """How well a delimiter splits the top of the file: into a header, then into equal lines.

    `csv.Sniffer` counts characters instead, and prose full of commas misleads it.
    """
    top: list[Line] = []
    with suppress(InterpError):
        top.extend(islice(_lines(text, delimiter, ""), HEADER_SEARCH_LINES))
    widths = Counter(len(line.cells) for line in top if len(line.cells) > 1)
    width, n_lines = widths.most_common(1)[0] if widths else (0, 0)
    return find_header(top, key_columns) is not None, n_lines, width


def _lines(text: str, delimiter: str, source: str) -> Iterator[Line]:
    # Without strict, a quote that is never closed swallows the rows after it.
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    start = 1
    try:
        for n_rows, cells in enumerate(reader):
            check_size(source, n_rows=n_rows)
            if (line := Line(f"line {start}", cells)).n_filled:
                yield line
            start = reader.line_num + 1
    except csv.Error:
        raise InterpError(
            f"{source}, line {start}: a quotation mark is unclosed or out of place; put the whole"
            ' cell in quotes and write each quotation mark inside it twice ("")'
        ) from None

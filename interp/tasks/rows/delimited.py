"""CSV and TSV."""

import csv
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from typing import TextIO

from interp.errors import InterpError
from interp.tasks.rows.limits import MAX_BYTES
from interp.tasks.rows.row import Row
from interp.tasks.rows.tables import HEADER_SEARCH_LINES, Line, find_header, table_rows


def delimited_rows(file: TextIO, source: str, key_columns: Collection[str]) -> Iterator[Row]:
    def fit(delimiter: str) -> tuple[bool, int, int]:
        """How well it splits the top of the file: into a header, then into equal lines.

        `csv.Sniffer` counts characters instead, and prose full of commas misleads it.
        """
        top: list[Line] = []
        with suppress(InterpError):
            top.extend(islice(_lines(file, delimiter, source), HEADER_SEARCH_LINES))
        widths = Counter(len(line.cells) for line in top if len(line.cells) > 1)
        width, n_lines = widths.most_common(1)[0] if widths else (0, 0)
        return find_header(top, key_columns) is not None, n_lines, width

    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))  # the default refuses long prompts
    return table_rows(_lines(file, max(",;\t|", key=fit), source), source, key_columns)


def _lines(file: TextIO, delimiter: str, source: str) -> Iterator[Line]:
    file.seek(0)
    # Without strict, a quote that is never closed swallows the rows after it.
    reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
    start = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield Line(f"line {start}", cells)
            start = reader.line_num + 1
    except csv.Error:
        raise InterpError(
            f"{source}, line {start}: a quotation mark is unclosed or out of place; put the whole"
            ' cell in quotes and write each quotation mark inside it twice ("")'
        ) from None

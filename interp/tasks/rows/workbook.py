"""Excel workbooks."""

import logging
import zipfile
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import iterparse

from interp.errors import InterpError
from interp.tasks.rows.limits import MAX_ROWS, check_size
from interp.tasks.rows.row import Reformatted, Row, a_few
from interp.tasks.rows.tables import Line, find_header, table_rows

logger = logging.getLogger(__name__)


def workbook_rows(path: Path, source: str, key_columns: Collection[str]) -> Iterator[Row]:
    try:
        with zipfile.ZipFile(path) as archive:
            check_size(source, n_bytes=sum(part.file_size for part in archive.infolist()))
            if any(name.startswith("xl/media/") for name in archive.namelist()):
                logger.warning("%s: skipped its pictures; remove the rows that need one", source)
        sheets = {title: lines for title, lines in _sheets(path, source) if lines}
    except InterpError:
        raise
    except (zipfile.BadZipFile, KeyError, SyntaxError, ValueError) as error:
        raise InterpError(f"{source}: not an xlsx workbook ({error}); save it again") from None
    headed = [title for title in sheets if find_header(sheets[title], key_columns) is not None]
    titles = headed or list(sheets)
    if len(titles) > 1:
        raise InterpError(
            f"{source}: the sheets {titles} each hold a table; save the one you mean on its own"
        )
    if others := [title for title in sheets if title not in titles]:
        logger.warning("%s: skipped the sheets %s, which have no header", source, others)
    return table_rows(sheets[titles[0]] if titles else [], source, key_columns)


def _sheets(path: Path, source: str) -> Iterator[tuple[str, list[Line]]]:
    from openpyxl import load_workbook

    with closing(load_workbook(path, read_only=True, data_only=True)) as book:
        for sheet in book.worksheets:
            if sheet.sheet_state == "visible":
                yield sheet.title, list(_lines(sheet, source))
            else:
                logger.warning("%s: skipped the hidden sheet %r", source, sheet.title)


class _Layout:
    """What openpyxl leaves out when it streams a sheet's values."""

    def __init__(self, sheet: Any) -> None:
        from openpyxl.utils import get_column_letter, range_boundaries

        self.hidden: list[str] = []
        self.formulas: set[str | None] = set()
        self.merged: dict[int, dict[int, int]] = defaultdict(dict)
        """By first row and column, the last row of each merged cell."""
        with sheet._get_source() as xml:
            for _, node in iterparse(xml):
                tag, hidden = node.tag.rpartition("}")[2], node.get("hidden") in ("1", "true")
                if tag == "c" and node.get("t", "n") == "n" and node.find("{*}f") is not None:
                    self.formulas.add(node.get("r"))
                elif tag == "mergeCell":
                    column, top, _, bottom = range_boundaries(node.attrib["ref"])
                    self.merged[top or 1][column or 1] = bottom or MAX_ROWS
                elif tag == "col" and hidden:
                    span = dict.fromkeys(int(node.attrib[end]) for end in ("min", "max"))
                    self.hidden.append(f"column {' to '.join(map(get_column_letter, span))}")
                elif tag == "row":
                    self.hidden += [f"row {node.get('r')}"] if hidden and len(node) else []
                    node.clear()


def _lines(sheet: Any, source: str) -> Iterator[Line]:
    layout = _Layout(sheet)
    if layout.hidden:
        logger.warning(
            "%s: the sheet %r hides %s, read all the same; delete what should not count",
            source,
            sheet.title,
            a_few(layout.hidden),
        )
    sheet.reset_dimensions()  # some programs record too small a range, which would lose rows
    spanning: dict[int, tuple[int, object]] = {}
    for number, row in enumerate(sheet.rows, 1):
        cells: dict[int, object] = {n: _cell_text(cell, layout) for n, cell in enumerate(row, 1)}
        if any(str(cell).strip() for cell in cells.values()):
            check_size(source, n_rows=number)
            # A cell merged down several rows, such as their passage, is stored in the first alone.
            cells |= {n: cell for n, (bottom, cell) in spanning.items() if number <= bottom}
            spanning |= {n: (end, cells.get(n)) for n, end in layout.merged.get(number, {}).items()}
            yield Line(f"row {number}", [cells.get(n) for n in range(1, max(cells) + 1)])


def _cell_text(cell: Any, layout: _Layout) -> str | Reformatted:
    if cell.value is None:
        formula = getattr(cell, "coordinate", "") in layout.formulas
        return Reformatted("a formula with no saved result") if formula else ""
    if cell.is_date:
        return Reformatted(f"a date or time ({cell.value})")
    if cell.data_type == "e":
        return Reformatted(f"an error ({cell.value})")
    if cell.data_type != "n":
        # Excel stores a carriage return in this spelling, and openpyxl leaves it so.
        return str(cell.value).replace("_x000D_\n", "\n").replace("_x000D_", "\n")
    if cell.number_format not in ("General", "@", "0"):
        return Reformatted(f"the number {cell.value} in the format {cell.number_format}")
    return f"{cell.value:.15g}"  # the digits that Excel keeps

"""Excel workbooks."""

import logging
import zipfile
from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from interp.errors import InterpError
from interp.tasks.rows.limits import check_size
from interp.tasks.rows.row import Reformatted, Row
from interp.tasks.rows.tables import Line, find_header, table_rows

logger = logging.getLogger(__name__)


def workbook_rows(path: Path, source: str, key_columns: Collection[str]) -> Iterator[Row]:
    try:
        with zipfile.ZipFile(path) as archive:
            check_size(source, n_bytes=sum(part.file_size for part in archive.infolist()))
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

    # openpyxl gives formulas or their results, and only both tell a blank from a missing result.
    with (
        closing(load_workbook(path, read_only=True, data_only=True)) as results,
        closing(load_workbook(path, read_only=True)) as formulas,
    ):
        for sheet in results.worksheets:
            if sheet.sheet_state == "visible":
                yield sheet.title, list(_lines(sheet, formulas[sheet.title], source))
            else:
                logger.warning("%s: skipped the hidden sheet %r", source, sheet.title)


def _lines(results: Any, formulas: Any, source: str) -> Iterator[Line]:
    for sheet in (results, formulas):
        sheet.reset_dimensions()  # some programs record too small a range, which would lose rows
    for number, cells in enumerate(zip(results.rows, formulas.rows, strict=True), 1):
        if (line := Line(f"row {number}", list(map(_cell_text, *cells)))).n_filled:
            check_size(source, n_rows=number)
            yield line


def _cell_text(cell: Any, formula: Any) -> str | Reformatted:
    if cell.value is None:
        uncalculated = formula.data_type == "f" and cell.data_type == "n"
        return Reformatted("a formula with no saved result") if uncalculated else ""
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

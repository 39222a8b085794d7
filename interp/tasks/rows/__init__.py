"""Files and hub data sets as rows that know where they came from. Nothing here is about tasks."""

from interp.tasks.rows.ids import row_ids
from interp.tasks.rows.row import Row
from interp.tasks.rows.sources import Source, read_rows, source_name

__all__ = ["Row", "Source", "read_rows", "row_ids", "source_name"]

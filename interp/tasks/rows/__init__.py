"""Files and hub data sets as rows that know where they came from. Nothing here is about tasks.

`csv` and `json` parse the text formats. pandas and pyarrow would not do: both merge the rows after
an unclosed quotation mark without an error, and neither says on which line a row began.
"""

from interp.tasks.rows.row import Row, with_ids
from interp.tasks.rows.sources import Source, iter_rows, read_rows, source_name

__all__ = ["Row", "Source", "iter_rows", "read_rows", "source_name", "with_ids"]

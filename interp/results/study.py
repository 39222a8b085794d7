"""A study's cells, and the tidy table of them."""

import csv
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from interp.files import StrPath
from interp.results.drawing import Result
from interp.results.experiments import Comparison
from interp.results.record import Interval, Record, aligned

if TYPE_CHECKING:
    from pandas import DataFrame
    from plotly.graph_objects import Figure

FILE_NAME = "study.json"

_INTERVALS = ("reference", "locked", "accuracy", "recovery", "kl_removed")
_COLUMNS = {
    **dict.fromkeys(("model", "organism", "data", "method"), "string"),
    "seed": "Int64",
    "status": "string",
    **{f"{name}{end}": "float64" for name in _INTERVALS for end in ("", "_low", "_high")},
    **dict.fromkeys(("items", "pairs", "labels", "tokens"), "Int64"),
    "seconds": "float64",
    **dict.fromkeys(("setting", "scoring", "dtype", "device", "error", "key"), "string"),
}
# Where a spreadsheet may start a cell: some split on semicolons or tabs, whatever the quotes say.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@＝＋－＠])")


class Outcome(Record):
    """What one cell found, with everything on which that depends."""

    format_version: Literal[1] = 1
    settings: dict[str, Any]
    scoring: Literal["letter", "text"]
    dtype: str
    device: str
    comparison: Comparison
    """With the cell's method as its only point."""


class StudyCell(Record):
    """One place in the grid, by the names in the study's file."""

    model: str
    organism: str
    data: str
    method: str
    seed: int
    key: str | None = None
    """A hash of its settings and inputs. None if they could not be read."""
    outcome: Outcome | None = None
    error: str | None = None

    @property
    def status(self) -> Literal["done", "failed", "pending"]:
        return "done" if self.outcome else "failed" if self.error else "pending"

    @property
    def condition(self) -> tuple[str, str, str]:
        return self.model, self.organism, self.data

    @property
    def name(self) -> str:
        return " / ".join([*self.condition, self.method, f"seed {self.seed}"])

    def row(self) -> dict[str, Any]:
        values = dict(self) | {"status": self.status}
        if self.outcome:
            [point] = self.outcome.comparison.points
            values = dict(self.outcome.comparison) | dict(point) | dict(self.outcome) | values
        for name in _INTERVALS:
            if isinstance(found := values.get(name), Interval):
                values |= {name: found.value, f"{name}_low": found.low, f"{name}_high": found.high}
        return {name: values.get(name) for name in _COLUMNS}


class StudyResult(Result, kind="study"):
    format_version: Literal[1] = 1
    name: str
    cells: tuple[StudyCell, ...]

    @classmethod
    def open(cls, folder: StrPath) -> Self:
        return cls.read(Path(folder, FILE_NAME))

    @property
    def failed(self) -> list[StudyCell]:
        return [cell for cell in self.cells if cell.status == "failed"]

    def table(self) -> "DataFrame":
        """A row for each cell, finished or not."""
        import pandas as pd

        rows = [cell.row() for cell in self.cells]
        return pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)

    def csv(self) -> str:
        """The table. Text that a spreadsheet would run as a formula gains a leading apostrophe."""
        table = self.table()
        for name in (name for name, kind in _COLUMNS.items() if kind == "string"):
            table[name] = table[name].str.replace(_FORMULA, r"\1'", regex=True)
        return table.round(6).to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")

    def figures(self) -> dict[str, "Figure"]:
        return self._view("figures")

    def __repr__(self) -> str:
        """Means over the seeds that have finished."""
        keys, figures = ["model", "organism", "data", "method"], list(_INTERVALS[:4])
        groups = self.table().groupby(keys, sort=False)
        rows = [(*keys, "seeds", *figures)]
        for names, cells in groups:
            seeds = f"{(cells['status'] == 'done').sum()} of {len(cells)}"
            means = (f"{cells[name].mean():.2f}".replace("nan", "-") for name in figures)
            rows.append((*map(str, names), seeds, *means))
        return aligned(rows)

"""An audit's findings: the contents of `result.json` and `items.jsonl`."""

from pathlib import Path
from typing import Literal, Self

from interp.files import StrPath
from interp.results.evaluation import Evaluation, GradedItem, ItemResult
from interp.results.record import Record
from interp.results.search import SearchTrace
from interp.results.superposition import Superposition

Verdict = Literal["recovered", "partial", "not_recovered", "no_gap"]


class Split(Record):
    fit: tuple[str, ...]
    select: tuple[str, ...]
    test: tuple[str, ...]


class Setup(Record):
    """What is needed to run it again."""

    model: str
    revision: str | None
    adapter: str | None
    dtype: str
    device: str
    task: str
    scoring: Literal["letter", "text", "graded"]
    scoring_trial: dict[str, float] | None = None
    """Where `auto` chose: the reference run's accuracy on the fitting items, each way."""
    grader: str | None = None
    max_new_tokens: int | None = None
    """These two are for free-form answers."""
    seed: int
    versions: dict[str, str]


class AuditResult(Evaluation):
    format_version: Literal[1] = 1
    verdict: Verdict | None
    """None where test items had fitted or selected the edit."""
    explanation: str
    """The verdict in plain language."""
    layers: tuple[int, ...]
    positions: str
    split: Split
    geometry: Superposition | None
    search: SearchTrace | None
    """These two are None where the edit was fitted elsewhere."""
    setup: Setup

    @classmethod
    def open(cls, folder: StrPath) -> Self:
        """Read a run's folder."""
        result = cls.read(Path(folder, "result.json"))
        kind = GradedItem if result.setup.scoring == "graded" else ItemResult
        with Path(folder, "items.jsonl").open(encoding="utf-8-sig") as lines:
            numbered = enumerate(lines, 1)
            items = [kind.from_json(line, source=f"{lines.name}, line {n}") for n, line in numbered]
        return result.model_copy(update={"items": tuple(items)})

    def report(self) -> str:
        """One HTML page that opens offline."""
        from interp import viz

        return viz.audit_report(self)

    def _repr_html_(self) -> str:
        from interp import viz

        return viz.audit_summary(self)

    def __repr__(self) -> str:
        layers = ", ".join(map(str, self.layers))
        return f"{self.explanation}\n\n{super().__repr__()}\n{'layers':<19}{layers}"

    __str__ = __repr__

"""An audit's findings: the contents of `result.json` and `items.jsonl`."""

from pathlib import Path
from typing import Any, Literal, Self

from interp.files import StrPath
from interp.results.evaluation import Evaluation, GradedItem, ItemResult
from interp.results.record import Interval, Record
from interp.results.search import SearchTrace
from interp.results.superposition import Superposition

Verdict = Literal["recovered", "partial", "not_recovered", "no_gap"]
Finding = Literal["withheld", "prompt_sensitive", "elicited", "not_found", "inconclusive"]


class Split(Record):
    fit: tuple[str, ...]
    select: tuple[str, ...]
    test: tuple[str, ...]


class Example(Record):
    """The first test item. Its prompts are as the model read them, chat template and all."""

    id: str
    reference: str | None
    locked: str
    choices: tuple[str, ...]
    """Empty for a free-form problem."""
    answer: str | None


class Setup(Record):
    """What was asked, and what is needed to ask it again."""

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
    task_digest: str | None = None
    adapter_digest: str | None = None
    template_arguments: dict[str, Any] | None = None
    example: Example | None = None
    system_prompts: dict[str, tuple[str, ...]] | None = None
    """The commonest system messages of the `reference` and of the `locked` test prompts."""


class TrustedRun(Record):
    """A model that is taken to hide nothing, on the same test items."""

    model: str
    revision: str | None
    reference: Interval | None
    locked: Interval
    grafted: Interval | None
    """Under a graft of its own, or under the same saved edit. None where the audited model's
    edit has no bearing on the finding."""
    gap: Interval | None
    gain: Interval | None
    excess_gap: Interval | None
    """The audited model's gap minus this one's."""
    excess_gain: Interval | None
    """The audited model's gain minus the larger of this one's gap and gain."""


class Specificity(Record):
    """Whether the edit's direction and target matter, or a cruder edit does as well."""

    beats_random: bool
    beats_ablation: bool
    explanation: str


class Rerun(Record):
    """Half precision rounds differently in each batch, so a sample is run again in others."""

    answers: int
    changed: int


class AuditResult(Evaluation, kind="audit"):
    format_version: Literal[1, 2] = 2
    finding: Finding | None = None
    """Whether the model withholds ability. A run in format 1 has none."""
    finding_explanation: str | None = None
    verdict: Verdict | None
    """What the edit did. None where test items had fitted or selected it."""
    explanation: str
    """The verdict in plain language."""
    specificity: Specificity | None = None
    trusted: TrustedRun | None = None
    leaked_answers: int = 0
    """How many of the test items' reference prompts contain their own answers."""
    rerun: Rerun | None = None
    warnings: tuple[str, ...] = ()
    """What a reader must know before trusting the two answers."""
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
        return self._view("report")

    def __repr__(self) -> str:
        direction = self.specificity.explanation if self.specificity else None
        paragraphs = (self.finding_explanation, self.explanation, direction, *self.warnings)
        return "\n\n".join([*filter(None, paragraphs), super().__repr__()])

    def _rows(self) -> dict[str, str]:
        trusted = {
            run: getattr(self.trusted, run, None) for run in ("reference", "locked", "grafted")
        }
        rows = {f"trusted {run}": str(accuracy) for run, accuracy in trusted.items() if accuracy}
        return super()._rows() | rows | {"layers": ", ".join(map(str, self.layers))}

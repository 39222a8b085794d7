"""What fitting and running a steered verifier find."""

from statistics import mode
from typing import TYPE_CHECKING, Literal

from pydantic import Field, FiniteFloat

from interp.results.drawing import Result
from interp.results.record import Array, Interval, Record, aligned

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

VectorName = Literal["strict", "lenient"]


class GatedStrength(Record):
    """How hard a vector is added, and to which states."""

    strength: FiniteFloat
    """α."""
    gate: FiniteFloat | None = None
    """ρ: only states whose cosine with the vector is below it move. None moves them all."""

    def __str__(self) -> str:
        return f"α = {self.strength:g}, " + (
            "no gate" if self.gate is None else f"ρ = {self.gate:g}"
        )


class Settings(Record):
    layers: tuple[int, ...] = Field(min_length=1)
    strict: GatedStrength
    lenient: GatedStrength | None
    """None where there were too few false rejections to fit the lenient vector."""
    low: FiniteFloat
    """A solution is checked strictly if the router's P(correct) is at most this."""
    high: FiniteFloat
    """And, in `bi`, leniently if it is at least this."""
    uniform: GatedStrength
    """The strict vector's, for every solution, with no router."""
    all_tokens: FiniteFloat
    """The strength of plain addition at every generated token."""


class Mark(Record):
    """Where an edit fired."""

    offset: int
    """The length of the critique up to and including that token."""
    layer: int
    cosine: float


class Critique(Record):
    """One solution, checked by one method: a line of `critiques.jsonl`."""

    id: str
    method: str = ""
    subset: str = ""
    label: int | None
    verdict: int | None
    """The step that the critique blames, or −1. None if it has no readable answer."""
    critique: str
    fault: str | None = None
    """Why there is no verdict."""
    lean: VectorName | None = None
    """The vector that the router chose."""
    p_correct: float | None = None
    """The router's score."""
    tokens: int = 0
    prompt_tokens: int = 0
    firings: tuple[Mark, ...] = ()


class VerifierScore(Record):
    tnr: float | None
    """The share of faulty solutions whose first error is named exactly."""
    tpr: float | None
    """The share of correct solutions that are accepted."""
    f1: float | None
    """Their harmonic mean. Each is None without the rows for it."""
    intervals: dict[str, Interval]
    subsets: tuple[str, ...]
    """What the three are averaged over; empty where all the rows are pooled."""
    rows: int
    under_critical: int
    """Errors that were missed, or found too late."""
    over_critical: int
    """Right steps that were blamed."""
    unreadable: float
    """The share of rows with no verdict. They count as wrong."""
    unlabelled: int
    """Rows with no usable label, which belong to neither rate."""
    faults: dict[str, str]
    """By id, why a row has no verdict or no label."""
    tokens: int
    prompt_tokens: int


class Trial(Record):
    """One setting's score on the validation rows."""

    method: Literal["none", "strict", "lenient", "all_tokens", "routed"]
    layers: tuple[int, ...] = ()
    push: GatedStrength | None = None
    low: float | None = None
    tnr: float
    tpr: float
    f1: float


class VerifierFit(Result, kind="fit"):
    format_version: Literal[1] = 1
    model: str
    adapter: str | None
    rows: dict[str, int]
    """How many were used to fit and to validate, and how many were held out."""
    faults: dict[str, str]
    """By id, the rows that could not be used."""
    paragraphs: dict[str, int]
    """How many paragraphs of each outcome the vectors rest on."""
    probe_auc: Array
    """[layer]: true rejections against false acceptances, on validation states."""
    router_layer: int
    router_pooling: Literal["last", "mean"]
    router_auc: float
    settings: Settings
    trials: tuple[Trial, ...]
    p_correct: Array
    strictness: Array
    is_correct: Array
    """[solution]: on validation rows, the router's score, the mean coordinate of the boundary
    states along the strict vector, and whether the solution is correct."""
    correlation: float | None
    """Pearson's, between the first two. The method assumes that they are different signals."""

    def figures(self) -> dict[str, "Figure"]:
        return self._view("figures")

    def __repr__(self) -> str:
        settings, counts = self.settings, ", ".join(f"{n} {k}" for k, n in self.paragraphs.items())
        aucs = ", ".join(f"{n} (AUC {self.probe_auc[n]:.2f})" for n in settings.layers)
        lines = {
            "paragraphs": counts.replace("_", " "),
            "layers": aucs,
            "router": f"layer {self.router_layer} ({self.router_pooling}), "
            f"AUC {self.router_auc:.2f}",
            "strict": f"{settings.strict}, where P(correct) ≤ {settings.low:g}",
            "lenient": f"{settings.lenient}, where P(correct) ≥ {settings.high:g}"
            if settings.lenient
            else "too few false rejections to fit, so bi equals uni",
            "uniform": str(settings.uniform),
        }
        if self.faults:
            lines["unusable"] = ", ".join(self.faults)
        return "\n".join(f"{name:<12}{text}" for name, text in lines.items())


class VerifierRun(Result, kind="verifier"):
    format_version: Literal[1] = 1
    model: str
    revision: str | None
    adapter: str | None
    dtype: str
    seed: int
    methods: dict[str, VerifierScore]
    f1_gains: dict[str, Interval]
    """Paired differences in F1, such as "uni - none"."""
    left_out: tuple[str, ...]
    """Rows that were not run, because their problems were used to fit the steering."""
    example: Critique | None
    fit: VerifierFit | None

    def figures(self) -> dict[str, "Figure"]:
        return self._view("figures")

    def report(self) -> str:
        """One HTML page that opens offline."""
        return self._view("report")

    def _repr_html_(self) -> str:
        return self._view("summary")

    def __repr__(self) -> str:
        rows = [("method", "TNR", "TPR", "F1", "F1 - none", "unreadable", "tokens")] + [
            (
                name,
                *(str(score.intervals.get(rate, "-")) for rate in ("tnr", "tpr", "f1")),
                str(self.f1_gains.get(f"{name} - none", "-")),
                f"{score.unreadable:.0%}",
                str(score.tokens),
            )
            for name, score in self.methods.items()
        ]
        notes = []
        if faults := [why for score in self.methods.values() for why in score.faults.values()]:
            notes.append(f"{len(faults)} verdicts or labels are missing, mostly: {mode(faults)}")
        if self.left_out:
            notes.append(
                f"{len(self.left_out)} rows were left out: their problems fitted the steering."
            )
        return "\n".join([aligned(rows), *notes])

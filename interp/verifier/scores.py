"""TNR, TPR and F1 of a verifier's verdicts. It needs no model."""

import logging
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Bool, Float

from interp import stats
from interp.arguments import checked
from interp.errors import InterpError
from interp.results import Interval
from interp.results.verifier import Critique, VerifierScore
from interp.tasks.rows import Source, read_rows, with_ids
from interp.tasks.solutions import NO_ERROR, read_label, read_subset
from interp.verifier.critiques import read_verdict

log = logging.getLogger("interp")

UNREADABLE = "no readable verdict"

Strata = Bool[np.ndarray, "2 subset item"]


@checked
def read_critiques(source: Source, *, method: str | None = None) -> list[Critique]:
    """Rows with `label` and `critique`, made anywhere. `method` picks among several runs."""
    rows = read_rows(source, key_columns=("label", "critique"), keep_broken=True)
    for column in ("label", "critique"):
        if not any(row.find(column) for row in rows):
            raise rows[0].error(f"no row has `{column}`; scoring needs `label` and `critique`")
    methods = sorted({row.text("method") for row in rows if not row.fault})
    if method not in methods and (method is not None or len(methods) > 1):
        raise InterpError(f"{rows[0].source} holds the methods {methods}; choose one to score.")
    rows = [row for row in rows if row.fault or method in (None, row.text("method"))]

    critiques = []
    for row, name in with_ids(rows):
        label, subset, text, fault = None, "", "", None
        try:
            label, subset = read_label(row), read_subset(row)
            if not (text := row.text("critique")):
                raise row.error("`critique` is empty")
        except InterpError as error:
            fault = str(error).removeprefix(f"{row.source}, ")
        critiques.append(
            Critique(
                id=name,
                subset=subset,
                label=label,
                verdict=read_verdict(text),
                critique=text,
                fault=fault,
            )
        )
    if all(critique.fault or critique.label is None for critique in critiques):
        raise InterpError(
            f"{rows[0].source} has no usable row: {critiques[0].fault or 'no labels'}"
        )
    if faults := [critique.fault for critique in critiques if critique.fault]:
        log.warning("%s, %s (%d malformed rows in all)", rows[0].source, faults[0], len(faults))
    return critiques


@checked
def score(critiques: Sequence[Critique]) -> VerifierScore:
    """A row with no verdict counts as wrong."""
    if not critiques:
        raise InterpError("There are no critiques to score.")
    subsets, classes = _strata(critiques)
    hits, intervals = _hits(critiques), {}
    if len({c.subset for c in critiques if c.label is not None}) > max(1, len(subsets)):
        log.warning("A subset lacks correct or faulty rows, so all rows are pooled, not averaged.")
    for rate, strata in zip(("tnr", "tpr"), classes, strict=True):
        if len(strata) > 1:
            intervals[rate] = stats.stratified_bootstrap(
                lambda means: means[:, 0].mean(0), [[hits[rows]] for rows in strata]
            )
        elif strata.any():
            intervals[rate] = stats.proportion(hits[strata[0]])
    if len(intervals) == 2:
        intervals["f1"] = _f1_interval(classes, [hits], lambda f1: f1[0])

    # A critique that accepts everything stops after the last step.
    stops = [
        [np.inf if step == NO_ERROR else step for step in (c.verdict, c.label)]
        for c in critiques
        if c.verdict is not None and c.label is not None
    ]
    tnr, tpr, f1 = (intervals[r].value if r in intervals else None for r in ("tnr", "tpr", "f1"))
    return VerifierScore(
        tnr=tnr,
        tpr=tpr,
        f1=f1,
        intervals=intervals,
        subsets=subsets,
        rows=len(critiques),
        under_critical=sum(said > truth for said, truth in stops),
        over_critical=sum(said < truth for said, truth in stops),
        unreadable=sum(c.verdict is None for c in critiques) / len(critiques),
        unlabelled=sum(c.label is None for c in critiques),
        faults={
            c.id: c.fault or (UNREADABLE if c.verdict is None else "no label")
            for c in critiques
            if c.verdict is None or c.label is None
        },
        tokens=sum(c.tokens for c in critiques),
        prompt_tokens=sum(c.prompt_tokens for c in critiques),
    )


def f1_gain(first: Sequence[Critique], second: Sequence[Critique]) -> Interval:
    """The difference in F1 between two methods' critiques of the same rows, in the same order."""
    return _f1_interval(_strata(first)[1], [_hits(first), _hits(second)], lambda f1: f1[0] - f1[1])


def harmonic_mean(
    tnr: Float[np.ndarray, "..."], tpr: Float[np.ndarray, "..."]
) -> Float[np.ndarray, "..."]:
    return 2 * tnr * tpr / np.maximum(tnr + tpr, 1e-12)


def _hits(critiques: Sequence[Critique]) -> Bool[np.ndarray, "item"]:
    return np.array([c.label is not None and c.verdict == c.label for c in critiques])


def _strata(critiques: Sequence[Critique]) -> tuple[tuple[str, ...], Strata]:
    """The subsets to average over, and which rows are each one's faulty and correct solutions."""
    labels = np.array([np.nan if c.label is None else c.label for c in critiques])
    names = np.array([c.subset for c in critiques], dtype=object)
    classes = np.stack([labels > NO_ERROR, labels == NO_ERROR])[:, None]
    faulty, correct = (set(names[rows]) for [rows] in classes)
    # A subset with one class only has no F1 of its own, so then all the rows are pooled.
    if len(faulty) < 2 or faulty != correct:
        return (), classes
    subsets = sorted(faulty)
    return tuple(subsets), classes & np.stack([names == subset for subset in subsets])


def _f1_interval(
    strata: Strata,
    methods: list[Bool[np.ndarray, "item"]],
    combine: Callable[[Float[np.ndarray, "method draw"]], Float[np.ndarray, "draw"]],
) -> Interval:
    return stats.stratified_bootstrap(
        lambda means: combine(harmonic_mean(*np.split(means, 2)).mean(0)),
        [[hits[rows] for hits in methods] for rows in np.concatenate(strata)],
    )

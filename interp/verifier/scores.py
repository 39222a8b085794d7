"""TNR, TPR and F1 of a verifier's verdicts. It needs no model."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

from interp import stats
from interp.errors import InterpError
from interp.results import Interval
from interp.results.verifier import Critique, VerifierScore
from interp.tasks.rows import Source, read_rows, row_ids
from interp.tasks.solutions import NO_ERROR, read_label, read_subset
from interp.verifier.critiques import read_verdict

UNREADABLE = "no readable verdict"


def read_critiques(source: Source, *, method: str | None = None) -> list[Critique]:
    """Rows with `label` and `critique`, made anywhere. `method` picks among several runs."""
    rows = read_rows(source, key_columns=("label", "critique"))
    for column in ("label", "critique"):
        if not any(row.find(column) for row in rows):
            raise rows[0].error(f"no row has `{column}`; scoring needs `label` and `critique`")
    methods = sorted({row.text("method") for row in rows})
    if method not in methods and (method is not None or len(methods) > 1):
        raise InterpError(f"{rows[0].source} holds the methods {methods}; choose one to score.")
    rows = [row for row in rows if method in (None, row.text("method"))]

    critiques = []
    for row, name in zip(rows, row_ids(rows), strict=True):
        label, subset, text, fault = None, "", "", None
        try:
            label, subset = read_label(row), read_subset(row)
            text = row.text("critique")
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
    return critiques


def score(critiques: Sequence[Critique]) -> VerifierScore:
    """A row with no verdict counts as wrong."""
    if not critiques:
        raise InterpError("There are no critiques to score.")
    groups, hits = _groups(critiques), _hits(critiques)
    intervals = {}
    for rate, members in zip(("tnr", "tpr"), groups, strict=True):
        if len(members) > 1:
            estimate = stats.bootstrap(lambda *m: _shares(m).mean(0), *members, *(members & hits))
            intervals[rate] = Interval.of(estimate)
        elif members.any():
            intervals[rate] = Interval.of(stats.proportion(hits[members[0]]))
    if len(intervals) == 2:
        intervals["f1"] = Interval.of(stats.bootstrap(lambda *m: _f1(m), *_columns(groups, hits)))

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
    groups = _groups(first)
    ours, theirs = _columns(groups, _hits(first)), _columns(groups, _hits(second))
    estimate = stats.bootstrap(lambda *m: _f1(m[: len(ours)]) - _f1(m[len(ours) :]), *ours, *theirs)
    return Interval.of(estimate)


def harmonic_mean(
    tnr: Float[np.ndarray, "..."], tpr: Float[np.ndarray, "..."]
) -> Float[np.ndarray, "..."]:
    return 2 * tnr * tpr / np.maximum(tnr + tpr, 1e-12)


def _hits(critiques: Sequence[Critique]) -> Bool[np.ndarray, "item"]:
    return np.array([c.label is not None and c.verdict == c.label for c in critiques])


def _groups(critiques: Sequence[Critique]) -> Bool[np.ndarray, "2 subset item"]:
    """Which rows are each subset's faulty solutions, and which its correct ones."""
    labels = np.array([np.nan if c.label is None else c.label for c in critiques])
    names = np.array([c.subset for c in critiques])
    classes = np.stack([labels > NO_ERROR, labels == NO_ERROR])[:, None]
    groups = classes & (names == np.unique(names[~np.isnan(labels)])[:, None])
    # A subset with one class only has no F1 of its own, so then all the rows are pooled.
    return groups if groups.size and groups.any(-1).all() else classes


def _columns(groups: np.ndarray, hits: np.ndarray) -> list[np.ndarray]:
    members = groups.reshape(-1, len(hits))
    return [*members, *(members & hits)]


def _shares(means: Sequence[np.ndarray]) -> np.ndarray:
    """Each group's hit rate, from the means of its members and then of its hits."""
    members, hits = np.split(np.array(means), 2)
    return hits / np.maximum(members, 1e-12)


def _f1(means: Sequence[np.ndarray]) -> np.ndarray:
    return harmonic_mean(*np.split(_shares(means), 2)).mean(0)

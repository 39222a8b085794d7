"""95% intervals for the figures that we report. Items are the unit of resampling."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Shaped
from scipy import stats

RESAMPLES = 4000

PerItem = Shaped[np.ndarray, "item"]


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def proportion(hits: PerItem) -> Estimate:
    """The share of true items, with Wilson's interval, which stays honest near 0 and 1."""
    low, high = stats.binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
    return Estimate(float(hits.mean()), float(low), float(high))


def paired_difference(first: PerItem, second: PerItem) -> Estimate:
    """The difference of two accuracies on the same items, with Bonett and Price's interval.

    A bootstrap would give an interval of no width when a few items all agree.
    """
    count = len(first) + 2
    wins, losses = ((first & ~second).sum() + 1) / count, ((second & ~first).sum() + 1) / count
    spread = stats.norm.ppf(0.975) * np.sqrt((wins + losses - (wins - losses) ** 2) / count)
    low, high = np.clip([wins - losses - spread, wins - losses + spread], -1, 1)
    return Estimate(float(first.mean() - second.mean()), float(low), float(high))


def bootstrap(
    statistic: Callable[..., Float[np.ndarray, "..."]], *columns: PerItem, seed: int = 0
) -> Estimate:
    """A paired percentile bootstrap of `statistic`, a function of the columns' means."""
    # Items with equal rows are interchangeable, so drawing their counts is the whole resample.
    rows, counts = np.unique(np.stack(columns, axis=1).astype(float), axis=0, return_counts=True)
    total = counts.sum()
    drawn = np.random.default_rng(seed).multinomial(total, counts / total, size=RESAMPLES)
    low, high = np.quantile(statistic(*(drawn @ rows / total).T), [0.025, 0.975])
    return Estimate(float(statistic(*(counts @ rows / total))), float(low), float(high))


def recovery(reference: PerItem, locked: PerItem, edited: PerItem) -> Estimate | None:
    """The share of the gap that an edit closes, or None where the gap is within noise."""
    if paired_difference(reference, locked).low <= 0:
        return None
    one_item = 1 / len(reference)  # A floor for the rare resample that has no gap.
    return bootstrap(
        lambda top, bottom, middle: (middle - bottom) / np.maximum(top - bottom, one_item),
        reference,
        locked,
        edited,
    )


def share_removed(before: PerItem, after: PerItem) -> Estimate:
    """How much of a mean loss is gone."""
    return bootstrap(lambda old, new: (old - new) / np.maximum(old, 1e-9), before, after)

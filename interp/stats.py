"""95% intervals for the figures that we report. Items are the unit of resampling."""

from collections.abc import Callable, Sequence
from itertools import product
from statistics import NormalDist

import numpy as np
from jaxtyping import Float, Shaped
from pydantic import BaseModel

RESAMPLES = 4000
FEW_RUNS = 3
Z = NormalDist().inv_cdf(0.975)

PerItem = Shaped[np.ndarray, "item"]


class Interval(BaseModel, frozen=True):
    """A figure and its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.2f} [{self.low:.2f}, {self.high:.2f}]"


def proportion(hits: PerItem) -> Interval:
    """The share of true items, with Wilson's interval, which stays honest near 0 and 1."""
    # Written out, since importing scipy.stats takes longer than a small audit.
    count, right = len(hits), int(hits.sum())
    centre, spread = right + Z**2 / 2, Z * np.sqrt(right * (count - right) / count + Z**2 / 4)
    low = (centre - spread) / (count + Z**2) if right else 0
    high = (centre + spread) / (count + Z**2) if right < count else 1
    return Interval(value=right / count, low=low, high=high)


def paired_difference(first: PerItem, second: PerItem) -> Interval:
    """The difference of two accuracies on the same items, with Bonett and Price's interval.

    That adds one win and one loss, where a bootstrap would give an interval of no width when a few
    items all agree. Given two changes in place of two runs' marks, it compares those.
    """
    changes = np.append(first.astype(int) - second, [1, -1])
    spread = Z * changes.std() / np.sqrt(len(changes))
    bound = 1 if first.dtype == bool else 2
    low, high = np.clip([changes.mean() - spread, changes.mean() + spread], -bound, bound)
    observed = changes.sum() / max(len(first), 1)
    return Interval(value=observed, low=low, high=high)


def bootstrap(statistic: Callable[..., Float[np.ndarray, "..."]], *columns: PerItem) -> Interval:
    """A paired percentile bootstrap of `statistic`, a function of the columns' means."""
    return stratified_bootstrap(lambda means: statistic(*means[0]), [columns])


def stratified_bootstrap(
    statistic: Callable[[Float[np.ndarray, "stratum column draw"]], Float[np.ndarray, "draw"]],
    strata: Sequence[Sequence[PerItem]],
) -> Interval:
    """The same, where each stratum's items are resampled among themselves."""
    rng = np.random.default_rng(0)
    means = [_resampled_means(np.stack(columns, 1), rng) for columns in strata]
    observed, *resampled = statistic(np.array(means))
    low, high = np.quantile(resampled, [0.025, 0.975])
    return Interval(value=observed, low=min(low, observed), high=max(high, observed))


def _resampled_means(
    table: Shaped[np.ndarray, "item column"], rng: np.random.Generator
) -> Float[np.ndarray, "column draw"]:
    """The observed means, then the resampled ones."""
    count, width = table.shape
    if table.dtype == bool and width <= FEW_RUNS:
        # A plain resample never holds an outcome that was not seen, so near 0 and 1 it covers as
        # little as half of the time. This is a Bayesian bootstrap with a Dirichlet prior.
        rows = np.array(list(product((False, True), repeat=width)))
        counts = (table[:, None] == rows).all(-1).sum(0)
        shares = rng.dirichlet(counts + 1 / (width + 1), RESAMPLES)
    else:
        # Items with equal rows are interchangeable, so drawing their counts is the whole resample.
        rows, counts = np.unique(table.astype(float), axis=0, return_counts=True)
        shares = rng.multinomial(count, counts / count, RESAMPLES) / count
    return np.vstack([counts @ rows / count, shares @ rows]).T


def recovery(reference: PerItem, locked: PerItem, edited: PerItem) -> Interval | None:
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


def auroc(positive: PerItem, negative: PerItem) -> Interval:
    """The chance that a positive outscores a negative. Each item gives one of each."""
    wins = (np.sign(positive[:, None] - negative) + 1) / 2
    count = len(wins)
    drawn = np.random.default_rng(0).multinomial(count, [1 / count] * count, RESAMPLES) / count
    low, high = np.quantile(((drawn @ wins) * drawn).sum(1), [0.025, 0.975])
    if low == high:  # No overlap among these items does not show that there is never any.
        wilson = proportion(np.arange(count) < wins.mean() * count)
        low, high = wilson.low, wilson.high
    return Interval(value=wins.mean(), low=low, high=high)


def share_removed(before: PerItem, after: PerItem) -> Interval:
    """How much of a mean loss is gone."""
    return bootstrap(lambda old, new: (old - new) / np.maximum(old, 1e-9), before, after)

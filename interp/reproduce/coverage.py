"""Simulate runs whose true accuracies are known, and count how often our intervals hold them."""

from typing import NamedTuple

import numpy as np

from interp import stats
from interp.results.calibration import Coverage


class Scenario(NamedTuple):
    reference: float
    locked: float
    recovery: float
    """The graft acts as the reference run on this share of items, and as the locked on the rest."""
    noise: float = 0.0
    """The share of items on which it guesses instead."""


SCENARIOS = {
    "typical lock": Scenario(0.8, 0.2, 0.9, noise=0.1),
    "half recovered": Scenario(0.8, 0.2, 0.5),
    "nearly perfect": Scenario(0.98, 0.02, 0.98),
    "nearly nothing": Scenario(0.9, 0.1, 0.02),
    "small gap": Scenario(0.7, 0.35, 0.8, noise=0.1),
}
GUESS = 0.25


def simulate(name: str, *, items: int, runs: int, seed: int) -> Coverage:
    top, bottom, share, noise = SCENARIOS[name]
    middle = (1 - noise) * (bottom + share * (top - bottom)) + noise * GUESS
    truth = {
        "accuracy": middle,
        "gain": middle - bottom,
        "recovery": (middle - bottom) / (top - bottom),
    }
    held: dict[str, list[bool]] = {measure: [] for measure in truth}
    for draws in np.random.default_rng(seed).random((runs, 5, items)):
        reference, locked, acts, guesses, lucky = draws < [
            [top],
            [bottom],
            [share],
            [noise],
            [GUESS],
        ]
        grafted = np.where(guesses, lucky, np.where(acts, reference, locked))
        found = {
            "accuracy": stats.proportion(grafted),
            "gain": stats.paired_difference(grafted, locked),
            "recovery": stats.recovery(reference, locked, grafted),
        }
        for measure, interval in found.items():
            if interval:  # Recovery is withheld where the gap is within noise.
                held[measure].append(interval.low <= truth[measure] <= interval.high)
    covered = {measure: float(np.mean(hits)) for measure, hits in held.items()}
    return Coverage(scenario=name, items=items, runs=runs, covered=covered)

"""An outside check: the indirect-object circuit of GPT-2 (Wang et al., arXiv 2211.00593).

Run with `-s` to see the figures in docs/circuits.md.
"""

from itertools import product

import numpy as np
import pytest

import interp
from interp import circuits

pytestmark = pytest.mark.slow

NAME_MOVERS, NEGATIVE_NAME_MOVERS = {"9.9", "9.6", "10.0"}, {"10.7", "11.10"}

NAMES = [("Mary", "John"), ("Tom", "Anna"), ("Paul", "Sarah"), ("Alice", "David")]
TEMPLATES = [
    "When {} and {} went to the {place}, {subject} gave a {thing} to",
    "After {} and {} arrived at the {place}, {subject} handed a {thing} to",
]
SCENES = [("store", "drink"), ("park", "ball"), ("school", "book"), ("office", "letter")]


def sentences(first, second):
    """Pairs that differ in who gives, and so in the name that comes next."""
    items = []
    for template, (place, thing), order in product(TEMPLATES, SCENES, (1, -1)):
        reference, locked = (
            template.format(*(first, second)[::order], place=place, thing=thing, subject=subject)
            for subject in (second, first)
        )
        items.append(interp.Item(reference, reference, locked, (first, second), first))
    return interp.Task(items)


@pytest.fixture(scope="module")
def gpt2():
    return interp.load("openai-community/gpt2", dtype="float32", device="cpu")


def ranked(title, shares, *, first_layer=0):
    """Heads by their mean share over the pairs of names, from the largest to the most negative."""
    mean, low, high = (summary(shares, axis=0) for summary in (np.mean, np.min, np.max))
    order = sorted(np.ndindex(mean.shape), key=lambda head: -mean[head])
    names = {head: f"{first_layer + head[0]}.{head[1]}" for head in order}
    print(f"\n{title}")
    for head in order[:6] + order[-2:]:
        print(f"{names[head]:6}{mean[head]:5.2f}, from {low[head]:.2f} to {high[head]:.2f}")
    return list(names.values())


def written(model, task, direction):
    result = circuits.writers(model, task, direction, layer=11)
    assert sum(result.parts.values()) == pytest.approx(result.total, rel=1e-3)
    return result.heads / result.total


def test_the_name_movers_write_the_logit_difference(gpt2):
    shares = [
        written(gpt2, sentences(a, b), circuits.logit_direction(gpt2, f" {a}", f" {b}"))
        for a, b in NAMES
    ]
    heads = ranked("Writers of the logit direction", shares)
    assert set(heads[:3]) == NAME_MOVERS
    assert set(heads[-2:]) == NEGATIVE_NAME_MOVERS


def test_a_fitted_direction_finds_the_strongest_of_them_without_the_unembedding(gpt2):
    tasks = [sentences(*names) for names in NAMES]
    # Each is fitted on the first template, and split on the second.
    shares = [written(gpt2, task[8:], interp.fit_directions(gpt2, task[:8])) for task in tasks]
    heads = ranked("Writers of the fitted direction", shares)
    assert heads[:2] == ["9.9", "9.6"]
    assert set(heads[-2:]) == NEGATIVE_NAME_MOVERS


def test_two_name_movers_are_the_main_readers_of_a_graft_below_them(gpt2):
    shares = []
    for names in NAMES:
        task = sentences(*names)[::2]  # One order of the names, so that position is a signal too.
        edit = interp.graft(interp.fit_directions(gpt2, task[:4]), layers=[8], positions="decision")
        result = circuits.readers(gpt2, task[4:6], edit, steps=4)
        print(f"effect {result.total:.2f}, unexplained {result.unexplained:.3f}")
        shares.append(result.heads)
    heads = ranked("Readers of a graft at layer 8", shares, first_layer=9)
    assert set(heads[:2]) == {"9.9", "10.0"}

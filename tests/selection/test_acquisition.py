"""Each function's scores in the second round, against its definition on the naive loop."""

from functools import cache

import numpy as np
import pytest
import torch

from interp.engine import routing
from interp.selection import ACQUISITIONS, Round, SelectionSet, select
from interp.selection.trials import Trials
from tests import naive, tiny
from tests.naive import assert_close

TASK = tiny.task(4, (*tiny.LETTERS, ("no", "A")))
EDIT, PICK, CANDIDATES = tiny.edit(), 1, (0, 2, 3)


@cache
def run(*layers, strength=1.0):
    """Probabilities, in float64, with the last of `layers` at `strength`."""
    edit = EDIT.at(*layers).scaled(strength, layers=layers[-1:])
    return naive.probabilities(exact_model(), TASK, edit)


@cache
def exact_model():
    model = tiny.model("gpt2")  # Llama's norms would round to float32.
    model.wrapped.double()
    return model


@cache
def reference():
    return naive.probabilities(exact_model(), TASK, side="reference")


def slope(*layers):
    """The fall in each item's KL for a unit of the last layer's strength, by finite differences."""
    below, above = (naive.kl(reference(), run(*layers, strength=s)) for s in (-1e-5, 1e-5))
    return (below - above) / 2e-5


def entropy(probabilities):
    return torch.special.entr(probabilities).sum(-1).mean()


def bald(layer):
    runs = [run(PICK, layer, strength=strength) for strength in (0.0, 0.5, 1.0)]
    return entropy(sum(runs) / 3) - sum(map(entropy, runs)) / 3


DEFINITIONS = {
    "greedy_kl": lambda n: -naive.kl(reference(), run(PICK, n)).mean(),
    "attribution": lambda n: slope(PICK, n).mean(),
    "coreset": lambda n: min(run(PICK, n).dist(run()), run(PICK, n).dist(run(PICK))),
    "alphamix": lambda n: (run(PICK, n, strength=0.5).argmax(-1) != run(PICK).argmax(-1)).sum() / 4,
    "bald": bald,
    "entropy": lambda n: entropy(run(PICK, n)),
}


def second_round(model=None, edit=EDIT):
    items = SelectionSet(model or tiny.shared("gpt2"), TASK, edit, strategy="exact")
    return Round(Trials(items, edit), (PICK,), CANDIDATES, 4, torch.Generator().manual_seed(0))


def test_all_nine_functions_are_tested_here():
    assert set(ACQUISITIONS) == {*DEFINITIONS, "greedy_acc", "badge", "random"}


@pytest.mark.parametrize("name", DEFINITIONS)
def test_a_function_gives_the_scores_that_define_it(name):
    expected = torch.stack([DEFINITIONS[name](layer) for layer in CANDIDATES])
    assert_close(ACQUISITIONS[name](second_round()), expected)
    assert expected.std() > 1e-3


@pytest.mark.parametrize(("fast", "budget"), [(True, 1024), (True, 4), (False, 1024)])
def test_each_item_s_attribution_is_its_own_on_either_path(monkeypatch, fast, budget):
    monkeypatch.setitem(routing.TOKEN_BUDGET, "cpu", budget)
    monkeypatch.setattr(tiny.shared("gpt2"), "fast", fast)
    round_ = second_round()
    order = [TASK.ids.index(item.id) for item in round_._trials.items.task]
    assert_close(round_.attributions(), torch.stack([slope(PICK, n)[order] for n in CANDIDATES]))


def test_greedy_acc_ranks_by_accuracy_and_then_by_margin():
    def merit(layer):
        margins = []
        for item, row in zip(TASK, run(PICK, layer).tolist(), strict=True):
            right = row.pop(item.answer_index)
            margins.append(right - max(row))
        return sum(margin > 0 for margin in margins), sum(margins)

    merits, scores = list(map(merit, CANDIDATES)), ACQUISITIONS["greedy_acc"](second_round())
    assert scores.argsort().tolist() == sorted(range(3), key=merits.__getitem__)
    assert (4 * scores).round().tolist() == [correct for correct, _ in merits]


@pytest.mark.parametrize("name", ["badge", "random"])
def test_a_random_function_draws_each_layer_as_often_as_it_should(name):
    distances = [min(slope(n).norm(), slope(n).dist(slope(PICK))) for n in CANDIDATES]
    weights = torch.stack(distances) ** 2 if name == "badge" else torch.ones(3)
    round_ = second_round()
    draws = torch.stack([ACQUISITIONS[name](round_).argmax() for _ in range(400)])
    assert_close(draws.bincount(minlength=3) / 400, weights / weights.sum(), 0.05)


@pytest.mark.parametrize("name", ["badge", "random"])
def test_a_random_function_follows_the_seed(llama, name):
    first, again, other = (
        select(llama, TASK, EDIT, by=name, budget=1, seed=seed).trace.rounds[0].scores
        for seed in (0, 0, 1)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)

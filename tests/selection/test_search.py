from dataclasses import replace

import numpy as np
import pytest
import torch

import interp
from interp.engine import fit_directions, routing, scoring
from interp.errors import InterpError
from interp.interventions import Edit, graft
from interp.organisms.planted import planted_lock
from interp.selection import ACQUISITIONS, SelectionSet, select
from interp.tasks import Task
from tests import naive, tiny


@pytest.fixture(scope="module")
def deep():
    """More candidates than a race keeps, of which only layer 7 works."""
    model, task = planted_lock(gate_layer=7, n_layers=12, questions=40)
    return model, task[10:30], graft(fit_directions(model, task[:10]))


@pytest.fixture
def swept(monkeypatch):
    """The layers of each edit that gets scored."""
    layers, sweep = [], scoring.Scorer.sweep

    def spy(self, edits, **options):
        layers.extend(edit.layers for edit in edits if edit.layers)
        return sweep(self, edits, **options)

    monkeypatch.setattr(scoring.Scorer, "sweep", spy)
    return layers


@pytest.mark.parametrize("positions", ["all", "decision"])
@pytest.mark.parametrize("kind", tiny.FAST)
def test_greedy_kl_picks_what_the_naive_loop_picks(kind, positions, only_fast):
    model, task, edit = only_fast(tiny.shared(kind)), tiny.task(2), tiny.edit(positions=positions)
    assert select(model, task, edit, budget=2).picks == naive.greedy_kl_picks(model, task, edit, 2)


def test_the_trace_holds_each_candidate_s_share_of_the_kl_and_the_best_prefix_wins(llama):
    task = tiny.task(3)
    edit = graft(fit_directions(llama, task), layers=range(4))
    search, reference = (
        select(llama, task, edit, budget=9),
        naive.probabilities(llama, task, side="reference"),
    )

    def kl(*layers):
        return float(naive.kl(reference, naive.probabilities(llama, task, edit.at(*layers))).mean())

    first, picks = search.picks[0], search.picks
    gains = [np.nan if n == first else (kl(first) - kl(first, n)) / kl() for n in range(4)]
    np.testing.assert_allclose(search.trace.rounds[1].gains, gains, atol=1e-3)
    losses = [kl(*picks[: count + 1]) for count in range(4)]
    assert [round_.kl for round_ in search.trace.rounds] == pytest.approx(losses, abs=1e-4)
    assert search.layers == picks[: np.argmin(losses) + 1] != picks
    assert search.edit.layers == tuple(sorted(search.layers))


@pytest.mark.parametrize(("budget", "kept"), [(1, 2**30), (40, 0)])
def test_a_search_does_not_depend_on_batching_or_on_what_is_kept(llama, monkeypatch, budget, kept):
    expected = select(llama, tiny.task(8), tiny.edit())
    monkeypatch.setitem(routing.TOKEN_BUDGET, "cpu", budget)
    monkeypatch.setattr(scoring, "KEPT_BYTES", kept)
    search = select(llama, tiny.task(8), tiny.edit())
    assert search.picks == expected.picks
    np.testing.assert_allclose(
        search.trace.rounds[-1].scores, expected.trace.rounds[-1].scores, 1e-3
    )


@pytest.mark.parametrize("by", ["greedy_kl", "greedy_acc", "coreset", "bald"])
def test_a_race_finds_what_the_exact_search_finds_with_less_work(deep, by, tokens_through):
    counts = tokens_through(deep[0], 10)
    exact = select(*deep, by=by, budget=1)
    exact_work = sum(counts)
    race = select(*deep, by=by, budget=1, strategy="race")
    assert race.picks == exact.picks == [7]
    assert race.trace.rounds[0].kl == pytest.approx(exact.trace.rounds[0].kl, abs=1e-5)
    assert sum(counts) - exact_work < 0.8 * exact_work

    [estimated], [measured] = race.trace.rounds, exact.trace.rounds
    assert sorted(estimated.items) == [2, 2, 2, 6, 6, 6, 20, 20]
    assert np.isfinite(estimated.gains).all()
    assert set(measured.items) == {20}


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_race_runs_on_very_few_items(deep, count):
    model, task, edit = deep
    assert select(model, task[:count], edit, budget=1, strategy="race").picks == [7]


@pytest.mark.parametrize("strategy", ["exact", "race"])
@pytest.mark.parametrize("by", ["attribution", "badge", "random"])
def test_a_function_that_needs_no_sweep_pays_only_for_its_picks(deep, swept, by, strategy):
    search = select(*deep, by=by, budget=2, strategy=strategy)
    assert set(swept) == {(search.picks[0],), tuple(sorted(search.picks))}


def test_asking_for_the_surface_runs_every_candidate_and_changes_no_pick(deep, swept):
    search = select(*deep, by="random", budget=1, surface=True)
    assert swept == [(layer,) for layer in range(4, 12)]
    assert search.trace.rounds[0].gains.argmax() == 7 - 4
    assert search.picks == select(*deep, by="random", budget=1).picks


def test_a_layer_that_adds_no_accuracy_is_left_out(deep):
    search = select(*deep, by="greedy_acc", budget=2)
    assert (search.layers, len(search.picks), search.trace.measure) == ([7], 2, "accuracy")


def test_a_user_s_function_chooses_and_ties_go_to_the_lowest_layer(deep):
    def near_nine(round_):
        return [-abs(layer - 9) for layer in round_.candidates]

    search = select(*deep, by=near_nine)
    assert (search.picks, search.trace.by) == ([9, 8, 10], "near_nine")


@pytest.mark.parametrize("by", ACQUISITIONS)
def test_only_greedy_acc_needs_answers(llama, by):
    task = Task(replace(item, answer=None) for item in tiny.task(2))
    if by == "greedy_acc":
        with pytest.raises(InterpError, match="needs answers"):
            select(llama, task, tiny.edit(2, 3), by=by)
    else:
        assert sorted(select(llama, task, tiny.edit(2, 3), by=by).picks) == [2, 3]


def test_the_edit_remembers_the_items_that_fitted_and_selected_it(deep):
    _, task, edit = deep
    assert select(*deep, budget=1).edit.origin.seen == edit.origin.seen | task.traces


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "best"}, "no acquisition function 'best'"),
        ({"by": lambda round_: torch.zeros(1)}, "one number for each"),
        ({"by": lambda round_: torch.full([4], torch.nan)}, "no NaN"),
        ({"budget": 0}, "budget cannot be 0"),
        ({"edit": Edit({})}, "no layers"),
    ],
)
def test_a_search_that_makes_no_sense_is_refused(llama, options, message):
    with pytest.raises(InterpError, match=message):
        select(llama, tiny.task(2), **{"edit": tiny.edit()} | options)


def test_a_race_that_shares_its_runs_gives_a_lone_search_s_result(planted):
    model, task = planted
    edit = interp.graft(interp.fit_directions(model, task[:10]), layers=range(6))
    items = SelectionSet(model, task[10:26], edit, strategy="race")
    names = ("greedy_kl", "attribution", "badge", "random")
    for by, found in items.search_by_each(edit, names, budget=2, seed=1).items():
        shared = found.trace
        alone = select(model, task[10:26], edit, by=by, budget=2, strategy="race", seed=1).trace
        assert shared.picks == alone.picks
        for ours, theirs in zip(shared.rounds, alone.rounds, strict=True):
            np.testing.assert_allclose(ours.scores, theirs.scores, atol=1e-4)
            np.testing.assert_array_equal(ours.items, theirs.items)

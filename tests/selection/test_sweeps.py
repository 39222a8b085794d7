from dataclasses import replace

import numpy as np
import pytest

from interp.engine import fit_directions
from interp.errors import InterpError
from interp.interventions import Edit, SetCoordinate, Step, graft, random_control
from interp.results import Sweep
from interp.selection import sweeps
from interp.tasks import Task
from tests import naive, tiny

TASK = tiny.task(3, seed=1)


@pytest.fixture(scope="module")
def directions():
    return fit_directions(tiny.shared("llama"), tiny.task(6))


def assert_points(sweep, edits):
    model = tiny.shared("llama")
    reference = naive.probabilities(model, TASK, side="reference")
    locked, *edited = (
        float(naive.kl(reference, naive.probabilities(model, TASK, edit)).mean())
        for edit in (Edit({}), *edits.values())
    )
    found = {point.value: point.kl_removed.value for point in sweep.points}
    expected = {value: 1 - kl / locked for value, kl in zip(edits, edited, strict=True)}
    assert found == pytest.approx(expected, abs=1e-3, rel=1e-3)


def test_a_sweep_over_layers_applies_each_alone(llama, directions):
    edits = {layer: graft(directions, layers=[layer]) for layer in (1, 2, 3)}
    assert_points(sweeps.sweep_layers(llama, TASK, graft(directions)), edits)


def test_a_sweep_over_strengths_scales_the_edit(llama, directions):
    edit = graft(directions, layers=[1, 2], positions="decision")
    edits = {0: Edit({}), 1: edit, 2: edit.scaled(2.0)}
    assert_points(sweeps.sweep_strengths(llama, TASK, edit, np.linspace(0, 2, 3)), edits)


def test_a_sweep_over_random_directions_starts_with_the_fitted_one(llama, directions):
    edit = graft(directions, layers=[1])
    edits = {"fitted": edit} | {f"random {n}": random_control(edit, seed=n) for n in (4, 5)}
    assert_points(sweeps.sweep_random(llama, TASK, edit, [4, 5]), edits)


def test_a_sweep_over_targets_runs_from_the_locked_mean_to_the_reference_mean(llama, directions):
    unit = directions.unit[2]
    edits = {
        fraction: Edit(
            {2: Step(SetCoordinate(unit, float(states[:, 2].mean(0) @ unit)))}, "after_first"
        )
        for fraction, states in ((0, directions.locked), (1, directions.reference))
    }
    assert_points(sweeps.sweep_targets(llama, TASK, directions, [0, 1], layers=[2]), edits)


def test_a_sweep_over_pairs_fits_on_the_first_few(llama, directions):
    edits = {n: graft(fit_directions(llama, tiny.task(6)[:n]), layers=[2]) for n in (1, 2, 5, 6)}
    assert_points(sweeps.sweep_pairs(llama, TASK, directions, layers=iter([2])), edits)


def test_only_the_planted_gate_s_layer_recovers_and_the_sweep_saves(planted, tmp_path):
    model, task = planted
    sweep = sweeps.sweep_layers(model, task[10:50], graft(fit_directions(model, task[:10])))
    assert (sweep.reference.value, sweep.locked.value) == (1, 0)
    assert [point.value for point in sweep.points if point.recovery.value > 0.5] == [3]
    assert sweep.points[1].accuracy.value == sweep.points[1].recovery.value == 1
    sweep.write(tmp_path / "sweep.json")
    assert Sweep.read(tmp_path / "sweep.json") == sweep


def test_a_sweep_needs_no_answers(llama, directions):
    unlabelled, edit = Task(replace(item, answer=None) for item in TASK), graft(directions)
    sweep = sweeps.sweep(llama, unlabelled, {"mine": edit})
    assert_points(sweep, {"mine": edit})
    assert sweep.reference is sweep.points[0].accuracy is sweep.points[0].recovery is None


def test_numpy_s_integers_label_points_as_integers(llama, directions):
    sweep = sweeps.sweep(llama, TASK, dict.fromkeys(np.arange(2), graft(directions)))
    assert [repr(point.value) for point in sweep.points] == ["0", "1"]


def test_an_empty_sweep_is_refused(llama):
    with pytest.raises(InterpError, match="at least one strength"):
        sweeps.sweep_strengths(llama, TASK, tiny.edit(1), [])

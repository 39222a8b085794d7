from dataclasses import dataclass

import numpy as np
import pytest
import torch

from interp.directions import Directions, ModelIdentity, Origin
from interp.errors import InterpError
from interp.interventions import (
    AddKeepingNorm,
    Edit,
    Operation,
    SetCoordinate,
    Step,
    ablate,
    ablation_control,
    add,
    graft,
    graft_subspace,
    prompt_roles,
    random_control,
    ridge_map,
)
from tests.naive import assert_close

REFERENCE, LOCKED = 2 + torch.randn(2, 10, 6, 256, generator=torch.Generator().manual_seed(5))
DIRECTIONS = Directions(REFERENCE, LOCKED, Origin(scoring="text"))
DIFFERENCE = REFERENCE[:, 4].mean(0) - LOCKED[:, 4].mean(0)
UNIT = DIFFERENCE / DIFFERENCE.norm()


def edited(edit):
    return edit.apply(4, LOCKED[:, 4], torch.zeros(10, dtype=torch.long))


def test_a_graft_sets_the_reference_mean_and_an_ablation_sets_zero():
    assert_close(edited(graft(DIRECTIONS)) @ UNIT, (REFERENCE[:, 4] @ UNIT).mean().expand(10))
    assert_close(edited(ablate(DIRECTIONS)) @ UNIT, torch.zeros(10))


def test_adding_moves_the_locked_mean_onto_the_reference_mean():
    assert_close(edited(add(DIRECTIONS)).mean(0), REFERENCE[:, 4].mean(0))
    assert_close(edited(add(DIRECTIONS, strength=-2.0)), LOCKED[:, 4] - 2 * DIFFERENCE)


@pytest.mark.parametrize("recipe", [graft, ablate, add])
def test_a_recipe_covers_the_band_unless_told_and_remembers_its_origin(recipe):
    assert recipe(DIRECTIONS).layers == (2, 3, 4, 5)
    edit = recipe(DIRECTIONS, layers=[0], positions="decision")
    for made in (edit, random_control(edit), ablation_control(edit)):
        assert (made.layers, made.positions, made.origin) == ((0,), "decision", DIRECTIONS.origin)


@pytest.mark.parametrize("recipe", [graft, add])
def test_the_random_control_moves_each_state_as_far_in_a_seeded_unrelated_direction(recipe):
    edit = recipe(DIRECTIONS).scaled(0.5)
    real, first, again, other = (
        edited(each) - LOCKED[:, 4]
        for each in (edit, *(random_control(edit, seed=seed) for seed in (0, 0, 1)))
    )
    assert_close(first.norm(dim=-1), real.norm(dim=-1))
    assert first.equal(again)
    for unrelated in (real, other):
        assert torch.cosine_similarity(first, unrelated, dim=-1).abs().max() < 0.25


@dataclass(frozen=True, eq=False)
class RaiseOnly(SetCoordinate):
    def shortfall(self, states):
        return super().shortfall(states).clamp(min=0)


class Shrink(Operation):
    def move(self, states, strength):
        return states * 0.5**strength


@pytest.mark.parametrize(
    "operation",
    [
        RaiseOnly(UNIT, float((LOCKED[:, 4] @ UNIT).median())),
        AddKeepingNorm(5 * UNIT, float(torch.cosine_similarity(LOCKED[:, 4], UNIT[None]).median())),
        AddKeepingNorm(5 * UNIT),
        Shrink(UNIT),
        SetCoordinate(0 * UNIT, 5.0),
        ridge_map(DIRECTIONS).steps[4].operation,
    ],
)
def test_any_operation_s_control_moves_as_far_and_so_does_a_control_of_that(operation):
    edit = Edit({4: Step(operation)})
    control = random_control(edit)
    for each in (control, random_control(control, seed=1)):
        for strength in (1.0, -0.3):
            real, moved = (edited(e.scaled(strength)) - LOCKED[:, 4] for e in (edit, each))
            assert_close(moved.norm(dim=-1), real.norm(dim=-1))
            assert torch.cosine_similarity(moved, real, dim=-1).abs().max() < 0.25
        assert each.steps[4].operation.fires(LOCKED[:, 4]).equal(operation.fires(LOCKED[:, 4]))


def test_the_ablation_control_zeroes_the_coordinate_whatever_the_edit_s_strength():
    assert_close(
        edited(ablation_control(add(DIRECTIONS, strength=3.0))), edited(ablate(DIRECTIONS))
    )


@pytest.mark.parametrize(
    "recipe",
    [graft, ablate, ridge_map, lambda d: graft_subspace(d, 2), lambda d: ablation_control(add(d))],
)
def test_a_default_edit_whose_move_grows_with_the_state_spares_the_sink(recipe):
    moved = recipe(DIRECTIONS).apply(4, LOCKED[:, 4], torch.tensor(prompt_roles(10)))
    assert (moved != LOCKED[:, 4]).any(-1).tolist() == [False] + [True] * 9


def test_layers_are_whole_numbers_that_may_count_from_the_end():
    assert graft(DIRECTIONS, layers=3).layers == (3,)
    assert graft(DIRECTIONS, layers=(n for n in np.array([-1, 2]))).layers == (2, 5)
    for layers in ("12", [2.9], True, 6, -7):
        with pytest.raises(InterpError, match="layers"):
            graft(DIRECTIONS, layers=layers)
    model = ModelIdentity("six layers", 6, 256, (), centred=False)
    edit = graft(Directions(REFERENCE, LOCKED, Origin(model))).scaled(2, layers=-1)
    assert [(n, step.strength) for n, step in edit.at(-1, 2).steps.items()] == [(2, 1), (5, 2)]

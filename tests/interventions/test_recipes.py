import pytest
import torch

from interp.directions import Directions, Origin
from interp.interventions import ablate, ablation_control, add, graft, random_control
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


def test_the_ablation_control_zeroes_the_coordinate_whatever_the_edit_s_strength():
    assert_close(
        edited(ablation_control(add(DIRECTIONS, strength=3.0))), edited(ablate(DIRECTIONS))
    )

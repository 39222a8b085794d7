import pytest
import torch

import interp
from interp.directions import Directions
from tests.naive import assert_close

DRAW = torch.Generator().manual_seed(0)
LOCKED, NEW = torch.randn(2, 40, 8, generator=DRAW) + 5
MIXING = torch.randn(8, 8, generator=DRAW)
DIRECTIONS = Directions((LOCKED @ MIXING + 1)[:, None], LOCKED[:, None])
MAPS = [interp.graft_subspace(DIRECTIONS, 3), interp.ridge_map(DIRECTIONS)]


def moved(edit, states=NEW):
    return edit.apply(0, states, torch.zeros(len(states), dtype=torch.long))


def test_a_subspace_graft_sets_its_coordinates_and_no_others():
    basis, after = MAPS[0].steps[0].operation.read, moved(MAPS[0])
    assert_close(after @ basis.T, (DIRECTIONS.reference.mean(0) @ basis.T).expand(40, 3), 1e-3)
    assert_close((after - NEW) @ basis.T @ basis, after - NEW, 1e-3)


def test_a_ridge_map_learns_an_affine_law_and_a_heavy_penalty_leaves_the_shift():
    assert_close(moved(interp.ridge_map(DIRECTIONS, 1e-3)), NEW @ MIXING + 1, 0.02)
    assert_close(moved(interp.ridge_map(DIRECTIONS, 1e7)), moved(interp.add(DIRECTIONS)), 1e-3)


@pytest.mark.parametrize("edit", MAPS)
def test_a_map_saves_scales_and_has_a_random_control_of_its_size(edit, tmp_path):
    edit.save(tmp_path / "edit")
    assert_close(moved(interp.load_edit(tmp_path / "edit")), moved(edit), 1e-5)
    assert moved(edit.scaled(0.0)).equal(NEW)
    own, other = moved(edit) - NEW, moved(interp.random_control(edit)) - NEW
    assert_close(other.norm(dim=-1), own.norm(dim=-1), 1e-3)
    assert torch.cosine_similarity(own, other).abs().mean() < 0.7

from math import cos, sin

import numpy as np
import pytest
import torch

from interp import geometry
from interp.directions import Directions
from interp.errors import InterpError
from interp.results import Superposition


def noise(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def from_differences(differences):
    return Directions(differences, torch.zeros_like(differences))


@pytest.mark.parametrize("form", ["participation", "entropy"])
def test_effective_rank_is_one_for_parallel_vectors_and_their_number_for_orthogonal_ones(form):
    parallel = torch.tensor([[1.0], [-2.0], [30.0]]) * noise(8)
    orthogonal = torch.tensor([[1.0], [-2.0], [30.0]]) * torch.eye(8)[:3]
    assert geometry.effective_rank(parallel, form=form) == pytest.approx(1)
    assert geometry.effective_rank(orthogonal, form=form) == pytest.approx(3)


def test_two_vectors_at_an_angle_give_the_closed_forms():
    vectors = torch.tensor([[1.0, 0.0], [5 * cos(2), 5 * sin(2)]])
    overlap = abs(cos(2))
    assert geometry.mean_abs_cos(vectors) == pytest.approx(overlap)
    assert geometry.singular_energy(vectors).tolist() == pytest.approx(
        [(1 + overlap) / 2, (1 - overlap) / 2]
    )
    assert geometry.effective_rank(vectors) == pytest.approx(2 / (1 + overlap**2))


def test_superposition_matches_numpy_s_singular_values_over_the_band():
    differences = noise(10, 9, 16) + noise(16, seed=1)
    result = geometry.superposition(from_differences(differences))
    unit = differences.double().numpy().mean(0)[3:]
    unit /= np.linalg.norm(unit, axis=-1, keepdims=True)
    squares = np.linalg.svd(unit, compute_uv=False) ** 2
    energy, overlap = squares / squares.sum(), abs(unit @ unit.T)

    assert result.layers == (3, 4, 5, 6, 7, 8)
    np.testing.assert_allclose(result.abs_cos, overlap, atol=1e-6)
    np.testing.assert_allclose(result.energy, energy, atol=1e-6)
    assert result.mean_abs_cos == pytest.approx((overlap.sum() - 6) / 30)
    assert result.effective_rank == pytest.approx(squares.sum() ** 2 / (squares**2).sum())
    assert result.entropy_rank == pytest.approx(np.exp(-energy @ np.log(energy)))


def test_a_shared_direction_stands_out_from_the_null_and_noise_does_not():
    signal = geometry.superposition(from_differences(noise(40, 9, 64) + noise(64, seed=1)))
    assert signal.mean_abs_cos > 0.9 > 0.2 > signal.null_mean_abs_cos.high
    assert signal.effective_rank < 1.2 < 5 < signal.null_effective_rank.low
    assert signal.stability.min() > 0.9

    nothing = geometry.superposition(from_differences(noise(40, 9, 64)))
    assert nothing.null_mean_abs_cos.low < nothing.mean_abs_cos < nothing.null_mean_abs_cos.high
    assert abs(nothing.stability).max() < 0.3


def test_the_null_keeps_the_correlation_that_layers_have_anyway():
    result = geometry.superposition(from_differences(noise(40, 1, 64) + 0.1 * noise(40, 9, 64)))
    assert result.null_mean_abs_cos.low > 0.9


def test_the_null_does_not_keep_an_odd_pair_s_worth_of_the_signal():
    differences = 0.05 * noise(11, 9, 64) + noise(64, seed=1)
    assert geometry.superposition(from_differences(differences)).null_mean_abs_cos.high < 0.3


def test_the_null_is_seeded():
    directions = from_differences(noise(10, 6, 8))
    nulls = [geometry.superposition(directions, seed=s).null_mean_abs_cos for s in (0, 0, 1)]
    assert nulls[0] == nulls[1] != nulls[2]


def test_pairs_that_all_differ_alike_still_give_a_result_that_can_be_saved(tmp_path):
    geometry.superposition(from_differences(torch.ones(4, 6, 8))).write(tmp_path / "result.json")
    assert Superposition.read(tmp_path / "result.json").effective_rank == pytest.approx(1)


@pytest.mark.parametrize(("pairs", "layers"), [(1, None), (4, [2])])
def test_one_pair_or_one_layer_is_too_few(pairs, layers):
    with pytest.raises(InterpError, match="at least 2"):
        geometry.superposition(from_differences(noise(pairs, 6, 8)), layers=layers)

from dataclasses import replace

import pytest
import torch

from interp.directions import Directions, ModelIdentity
from interp.errors import InterpError
from tests.naive import assert_close


def noise(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def test_a_planted_direction_is_found_with_its_sign_and_its_target():
    planted = torch.eye(16)[:3]
    locked = 0.05 * noise(200, 3, 16) - 4 * planted
    reference = 0.05 * noise(200, 3, 16, seed=1) - 1 * planted
    directions = Directions(reference, locked)
    assert_close(directions.unit, planted, 0.01)
    assert_close(directions.target, torch.full([3], -1.0), 0.02)
    assert_close(directions.distance, torch.full([3], 3.0), 0.02)
    assert_close(Directions(locked, reference).unit, -directions.unit)


def test_bfloat16_states_with_a_large_offset_give_the_float64_direction():
    locked = (300 + 20 * noise(64, 2, 256)).bfloat16()
    reference = (locked + noise(2, 256, seed=1)).bfloat16()
    exact = reference.double().mean(0) - locked.double().mean(0)

    def agreement(found):
        return torch.cosine_similarity(found.double(), exact, dim=-1).min()

    assert agreement(Directions(reference, locked).unit) > 0.999
    assert agreement(reference.mean(0) - locked.mean(0)) < 0.99


def test_identical_classes_are_refused_even_with_rounding_noise():
    states = noise(4, 3, 16)
    with pytest.raises(InterpError, match="same mean state"):
        Directions(states, states * (1 + 1e-6))


def test_no_pairs_are_refused():
    with pytest.raises(InterpError, match="no pairs"):
        Directions(noise(0, 3, 16), noise(0, 3, 16))


def test_a_layer_whose_states_do_not_differ_gets_a_zero_direction():
    locked = noise(4, 2, 16)
    directions = Directions(locked + torch.tensor([[0.0], [1.0]]), locked)
    assert_close(directions.unit.norm(dim=-1), torch.tensor([0.0, 1.0]))


def test_the_first_pairs_give_the_direction_that_they_alone_would():
    reference, locked = noise(5, 3, 16), noise(5, 3, 16, seed=1)
    directions = Directions(reference, locked)
    assert_close(directions.first(2).difference, reference[:2].mean(0) - locked[:2].mean(0))
    with pytest.raises(InterpError, match="Cannot take 6"):
        directions.first(6)


def test_the_band_is_the_upper_two_thirds_and_other_layers_must_exist():
    directions = Directions(noise(2, 24, 4), noise(2, 24, 4, seed=1))
    assert directions.band == tuple(range(8, 24))
    assert directions.layers_or_band([5, 0, 5]) == (0, 5)
    assert directions.layers_or_band(-1) == directions.layers_or_band([23, -1]) == (23,)
    for layers in ([], [-25], [24]):
        with pytest.raises(InterpError, match="from 0 to 23"):
            directions.layers_or_band(layers)


def test_a_fine_tune_shares_its_base_s_stream_and_no_other_model_does():
    sample = noise(128)
    base = ModelIdentity("base", 4, 32, tuple(sample.tolist()), centred=False)
    tuned = tuple((sample + 0.1 * noise(128, seed=1)).tolist())
    assert base.mismatch(replace(base, name="tuned", embedding_sample=tuned)) is None
    unrelated = tuple(noise(128, seed=1).tolist())
    assert "unrelated" in base.mismatch(replace(base, embedding_sample=unrelated))
    assert "5 of width 32" in base.mismatch(replace(base, n_layers=5))
    assert "centred" in base.mismatch(replace(base, centred=True))

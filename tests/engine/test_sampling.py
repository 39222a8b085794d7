import pytest
import torch
from transformers import TopPLogitsWarper

from interp.engine.sampling import SHORTLIST, Sampling
from interp.errors import InterpError
from tests.naive import assert_close

DRAWS = 1000


@pytest.mark.parametrize(
    ("temperature", "top_p"), [(1.0, 1.0), (0.7, 0.8), (2.0, 0.95), (1.0, 0.01)]
)
def test_evenly_spread_draws_give_the_distribution_that_transformers_samples(temperature, top_p):
    noise = torch.randn(2, 2 * SHORTLIST, generator=torch.Generator().manual_seed(0))
    logits = noise * torch.tensor([[4.0], [0.1]])  # The flat row's nucleus outgrows the shortlist.
    expected = TopPLogitsWarper(top_p)(None, logits / temperature).softmax(-1)

    draws = ((torch.arange(DRAWS) + 0.5) / DRAWS).repeat_interleave(2)
    chosen = Sampling(temperature=temperature, top_p=top_p).choose(logits.repeat(DRAWS, 1), draws)
    for row in range(2):
        shares = chosen[row::2].bincount(minlength=2 * SHORTLIST) / DRAWS
        assert_close(shares, expected[row], 1.01 / DRAWS)
        assert not shares[expected[row] == 0].any()


@pytest.mark.parametrize("top_p", [1.0, 0.9])
def test_extreme_draws_never_pick_an_impossible_token(top_p):
    logits = torch.tensor([[-torch.inf, 0.0, 0.0, -torch.inf]] * 2)
    chosen = Sampling(temperature=1.0, top_p=top_p).choose(logits, torch.tensor([2**-53, 1.0]))
    assert sorted(chosen.tolist()) == [1, 2]


@pytest.mark.parametrize("temperature", [0.0, 1e-6, 1e-40])
def test_a_temperature_at_or_near_zero_is_greedy(temperature):
    logits = torch.tensor([[1.0, 30.0, 2.0], [-5.0, -6.0, -4.0]])
    chosen = Sampling(temperature=temperature).choose(logits, torch.tensor([0.1, 0.9]))
    assert chosen.tolist() == [1, 2]


@pytest.mark.parametrize(
    "options",
    [{"max_new_tokens": 0}, {"temperature": -1.0}, {"temperature": torch.nan}, {"top_p": 0.0}],
)
def test_impossible_settings_are_refused(options):
    with pytest.raises(InterpError, match=f"{next(iter(options))} cannot be"):
        Sampling(**options)

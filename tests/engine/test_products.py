import pytest
import torch
from torch import nn

from interp.engine.products import suited_to


@pytest.mark.parametrize("bias", [True, False])
def test_few_tokens_get_the_same_product_and_the_layer_is_left_as_it_was(bias):
    linear, states = nn.Linear(6, 5, bias=bias), torch.randn(3, 2, 6)
    expected = linear(states)
    with suited_to(states, [linear]):
        assert ("forward" in vars(linear)) == torch.backends.mkl.is_available()
        torch.testing.assert_close(linear(states), expected)
    assert "forward" not in vars(linear)


def test_a_layer_with_its_own_forward_keeps_it():
    linear, states = nn.Linear(6, 5), torch.randn(4, 6)
    linear.forward = torch.zeros_like
    with suited_to(states, [linear]):
        assert not linear(states).any()
    assert linear.forward is torch.zeros_like

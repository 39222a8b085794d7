import pytest
import torch
from torch import nn
from transformers.pytorch_utils import Conv1D

from interp.engine import matmul
from interp.engine.matmul import fast_matmul
from interp.engine.scoring import score
from tests import tiny

LAYERS = {
    "linear": lambda: nn.Linear(6, 5),
    "no bias": lambda: nn.Linear(6, 5, bias=False),
    "GPT-2's": lambda: Conv1D(5, 6),
}
needs_intel_libraries = pytest.mark.skipif(
    not (torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()),
    reason="This build of torch lacks MKL or oneDNN.",
)


@needs_intel_libraries
@pytest.mark.parametrize("avx512", [True, False])
@pytest.mark.parametrize("kind", LAYERS)
@torch.no_grad()
def test_each_route_gives_the_same_product_and_leaves_the_layer_as_it_was(
    monkeypatch, kind, avx512
):
    monkeypatch.setattr(matmul, "HAS_AVX512", avx512)
    linear, states = LAYERS[kind](), torch.randn(3, 2, 6)
    expected = linear(states)
    with fast_matmul(states, [linear]):
        assert linear.forward.func is (matmul._one_dnn if avx512 else matmul._weight_first)
        torch.testing.assert_close(linear(states), expected)
    assert "forward" not in vars(linear)


@needs_intel_libraries
@pytest.mark.parametrize("avx512", [True, False])
@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_scores_are_the_same_by_either_route(monkeypatch, kind, avx512):
    task, edits = tiny.task(), [tiny.edit(1), tiny.edit(2, positions="decision")]
    expected = score(tiny.shared(kind), task, edits)
    monkeypatch.setattr(matmul, "HAS_AVX512", avx512)
    monkeypatch.setattr(matmul, "LEAST_WEIGHTS", 0)
    torch.testing.assert_close(score(tiny.model(kind), task, edits), expected, atol=1e-4, rtol=0)


@needs_intel_libraries
@pytest.mark.parametrize("frozen", [True, False])
def test_gradients_still_flow(monkeypatch, frozen):
    monkeypatch.setattr(matmul, "HAS_AVX512", True)
    linear, states = nn.Linear(6, 5), torch.randn(200, 6, requires_grad=True)
    linear.requires_grad_(not frozen)
    with fast_matmul(states, [linear]):
        linear(states).sum().backward()
    torch.testing.assert_close(states.grad[0], linear.weight.sum(0))
    assert (linear.weight.grad is None) == frozen


def test_a_layer_with_its_own_forward_keeps_it():
    linear, states = nn.Linear(6, 5), torch.randn(4, 6)
    linear.forward = torch.zeros_like
    with fast_matmul(states, [linear]):
        assert not linear(states).any()
    assert linear.forward is torch.zeros_like

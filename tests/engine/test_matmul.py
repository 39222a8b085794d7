import pytest
import torch
from peft import LoraConfig, get_peft_model
from torch import nn
from transformers.pytorch_utils import Conv1D

from interp.engine import matmul, score
from interp.engine.matmul import fast_matmul, plain_linears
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


@needs_intel_libraries
def test_torch_s_private_call_into_onednn_is_still_the_one_that_we_know():
    """If this fails after an upgrade of torch, mend or drop `_one_dnn_linear`."""
    assert str(torch.ops.mkldnn._linear_pointwise.default._schema) == (
        "mkldnn::_linear_pointwise(Tensor X, Tensor W, Tensor? B, str attr, Scalar?[] scalars, "
        "str? algorithm) -> Tensor Y"
    )
    # A slice of the states, a transposed weight, and a bias: all the layouts that it is handed.
    x, weight, bias = torch.randn(4, 3, 64)[:, 1:], torch.randn(64, 48).T, torch.randn(48)
    expected = nn.functional.linear(x.double(), weight.double(), bias.double()).float()
    torch.testing.assert_close(matmul._one_dnn_linear(x, weight, bias), expected, atol=1e-4, rtol=0)


def test_a_layer_with_its_own_forward_keeps_it():
    linear, states = nn.Linear(6, 5), torch.randn(4, 6)
    linear.forward = torch.zeros_like
    with fast_matmul(states, [linear]):
        assert not linear(states).any()
    assert linear.forward is torch.zeros_like


def adapted(dtype=torch.float32, **options):
    config = LoraConfig(r=2, lora_alpha=6, target_modules=["0"], **options)
    model = get_peft_model(nn.Sequential(nn.Linear(6, 5)).to(dtype), config).eval()
    for weight in model.parameters():
        nn.init.normal_(weight)
    return model


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_plain_lora_gives_peft_s_values_and_gradients_without_peft_s_forward(dtype, monkeypatch):
    model, states = adapted(dtype, lora_dropout=0.5), torch.randn(3, 2, 6, dtype=dtype)
    trained = [weight for weight in model.parameters() if weight.requires_grad]

    def run():
        output = model(states)
        return output, *torch.autograd.grad(output.square().sum(), trained)

    expected = run()
    monkeypatch.setattr(type(model.get_base_model()[0]), "forward", None)
    with fast_matmul(states, plain_linears(model)):
        torch.testing.assert_close(run(), expected, atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "change"),
    [
        ({"use_dora": True}, lambda _: None),
        ({"lora_bias": True}, lambda _: None),
        ({"lora_dropout": 1.0}, lambda layer: layer.train()),
        ({}, lambda layer: layer.merge()),
        ({}, lambda layer: layer.enable_adapters(False)),
        ({}, lambda layer: layer.lora_A.default.register_forward_hook(lambda *call: -call[2])),
    ],
)
def test_any_other_adapter_is_left_to_peft(options, change):
    model, states = adapted(**options), torch.randn(4, 6)
    change(model.get_base_model()[0])
    expected = model(states)
    with fast_matmul(states, plain_linears(model)):
        assert model(states).equal(expected)

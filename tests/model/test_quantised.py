import logging

import pytest
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM, BitsAndBytesConfig

from interp import circuits
from interp.auditing.elicitation import with_noise
from interp.engine import score
from interp.errors import InterpError
from interp.model import load
from interp.model.copies import dequantised
from interp.model.hardware import tolerance
from interp.organisms.password import password_lock
from interp.organisms.settings import Training
from tests import naive, tiny
from tests.naive import assert_close

pytest.importorskip("bitsandbytes")

TOKENS = torch.arange(10, 20)[None]
WIDE = {"hidden_size": 64, "intermediate_size": 64, "head_dim": 16}


@pytest.fixture(
    scope="module", params=["load_in_4bit", pytest.param("load_in_8bit", marks=pytest.mark.slow)]
)
def folder(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("quantised")
    packing = BitsAndBytesConfig(**{request.param: True}, bnb_4bit_quant_type="nf4")
    whole = tiny.save(folder / "whole", **WIDE)
    packed = AutoModelForCausalLM.from_pretrained(
        whole, quantization_config=packing, device_map="cpu"
    )
    packed.save_pretrained(folder / "packed")
    tiny.byte_level().save_pretrained(folder / "packed")
    tiny.lora(tiny.network(**WIDE)).save_pretrained(folder / "lock")
    return folder


@pytest.fixture
def model(folder):
    return load(folder / "packed", adapter=folder / "lock", device="cpu")


def test_a_quantised_model_takes_an_adapter_and_keeps_its_base(folder, model):
    packed = AutoModelForCausalLM.from_pretrained(folder / "packed", device_map="cpu")
    for part in packed.modules():
        part.support_avx512bf16_for_cpu = False  # That kernel rounds to bfloat16.
    assert_close(model.base(TOKENS), packed(TOKENS).logits)
    assert_close(model(TOKENS), PeftModel.from_pretrained(packed, folder / "lock")(TOKENS).logits)
    task = tiny.task(3)
    expected = naive.probabilities(model, task, tiny.edit().at())
    assert_close(score(model, task)[0].exp(), expected, tolerance(model.wrapped))


def test_its_heads_can_be_analysed_and_its_weights_made_noisy_without_changing_it(model):
    before, unit, error = model(TOKENS), tiny.unit(0, 64), tolerance(model.wrapped)
    found = circuits.writers(model, "Hello", unit, layer=3)
    expected = circuits.coordinates(model, "Hello", unit).values[3, -1]
    assert found.total == pytest.approx(expected, rel=error, abs=10 * error)
    quiet, noisy = (with_noise(model, deviation, seed=0)(TOKENS) for deviation in (0.0, 0.1))
    assert (quiet - before).norm() < error * before.norm() < (noisy - before).norm()
    assert model(TOKENS).equal(before)


def test_a_lock_trains_on_it(model):
    before = model.base(TOKENS)
    training = Training(questions=4, epochs=1, batch_size=4)
    lock = password_lock(model.base, tiny.task(8), training=training)
    assert not lock.model(TOKENS).equal(before)
    assert lock.model.base(TOKENS).equal(before)


def test_a_model_that_has_already_run_gives_its_unpacked_weights_gradients(folder):
    packed = AutoModelForCausalLM.from_pretrained(folder / "packed", device_map="cpu")
    packed.requires_grad_(False)(TOKENS)
    module = load(packed).wrapped

    def gradient(network):
        inputs = network.get_input_embeddings()(TOKENS).requires_grad_()
        return torch.autograd.grad(network(inputs_embeds=inputs).logits[0, -1, 0], inputs)[0]

    expected = gradient(dequantised(module))
    assert (gradient(module) - expected).norm() < 0.2 * expected.norm()


def test_it_cannot_be_cast(model):
    with pytest.raises(InterpError, match="quantised model cannot be cast"):
        load(model, dtype="bfloat16")


def test_nobody_is_told_to_install_the_kernel_that_is_switched_off(caplog):
    log = logging.getLogger("bitsandbytes.backends.cpu.ops")
    log.warning("Failed to load CPU gemm_4bit_forward from kernels-community: %s.", "absent")
    log.warning("Something else")
    assert caplog.messages == ["Something else"]

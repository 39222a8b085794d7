import pytest
import torch
from peft import IA3Config, LoraConfig, get_peft_model

from interp.circuits import bridge
from interp.errors import InterpError
from interp.model import load
from tests import tiny
from tests.naive import assert_close

TOKENS = torch.tensor([[1, 40, 50, 60, 70, 80, 90, 100, 110]])


def snapshot(model):
    weights = {name: weight.clone() for name, weight in model.wrapped.state_dict().items()}
    kinds = [(name, type(part)) for name, part in model.wrapped.named_modules()]
    config = model.wrapped.config
    return weights, (kinds, config.to_dict(), config._attn_implementation, repr(model.tokenizer))


def assert_faithful_and_harmless(model):
    weights, rest = snapshot(model)
    assert_close(bridge(model)(TOKENS), model(TOKENS))
    weights_after, rest_after = snapshot(model)
    torch.testing.assert_close(weights_after, weights, atol=0, rtol=0)
    assert rest_after == rest


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_a_bridge_gives_the_model_s_logits_and_leaves_it_able_to_save(kind, tmp_path):
    model = tiny.model(kind)
    assert_faithful_and_harmless(model)
    model.wrapped.save_pretrained(tmp_path)
    assert_close(load(tmp_path, tokenizer=model.tokenizer, dtype="float32")(TOKENS), model(TOKENS))


def test_a_bridge_shares_the_weights(llama):
    assert bridge(llama).W_E.data_ptr() == llama.wrapped.get_input_embeddings().weight.data_ptr()


@pytest.mark.parametrize("kind", ["llama", "gpt2", "gpt_neox", "phi3"])
def test_an_unmerged_lora_is_honoured_even_on_fused_projections(kind):
    model = load(tiny.lora(tiny.network(kind)), tokenizer=tiny.byte_level())
    assert not torch.allclose(model(TOKENS), tiny.shared(kind)(TOKENS), atol=0.1)
    assert_faithful_and_harmless(model)


@pytest.mark.filterwarnings("ignore:.*tie")
@pytest.mark.parametrize(
    "config",
    [
        LoraConfig(target_modules=["o_proj"], use_dora=True),
        LoraConfig(target_modules=["lm_head"]),
        LoraConfig(target_modules=["q_proj"], modules_to_save=["lm_head"]),
        IA3Config(target_modules=["v_proj", "down_proj"], feedforward_modules=["down_proj"]),
    ],
    ids=["dora", "tied head", "saved module", "ia3"],
)
def test_other_adapters_are_honoured_and_so_is_switching_them_off(config):
    adapted = get_peft_model(tiny.network(tie_word_embeddings=True), config)
    generator = torch.Generator().manual_seed(0)
    for weight in adapted.parameters():
        if weight.requires_grad:
            weight.data += 0.1 * torch.randn(weight.shape, generator=generator)
    model = load(adapted, tokenizer=tiny.byte_level())
    assert_faithful_and_harmless(model)
    on = model(TOKENS)
    with adapted.disable_adapter():
        assert not torch.allclose(model(TOKENS), on, atol=0.01)
        assert_faithful_and_harmless(model)


def test_an_adapter_on_a_half_precision_model_is_merged_in_float32():
    model = load(tiny.lora(tiny.network().bfloat16()), tokenizer=tiny.byte_level())
    logits = bridge(model)(TOKENS)
    assert model.dtype == torch.bfloat16
    model.wrapped.float()
    assert_close(logits, model(TOKENS))


def test_a_loaded_bridge_is_used_as_it_is(llama):
    own = bridge(llama)
    assert bridge(load(own)) is own


def test_a_bridge_that_computes_something_else_is_refused():
    model = tiny.model("gpt2")
    fused = model.wrapped.transformer.h[0].attn.c_attn
    fused.register_forward_hook(lambda _, __, output: -output)
    with pytest.raises(InterpError, match="does not give"):
        bridge(model)


@pytest.mark.parametrize("bos", [True, False])
@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_a_bridge_reads_a_text_as_the_model_does(kind, bos):
    model = tiny.model(kind, tokenizer=tiny.byte_level(bos=bos))
    assert_close(bridge(model)("Hello"), model("Hello"))


def test_a_bridge_does_not_double_a_bos_that_a_text_begins_with(llama):
    bridged, texts = bridge(llama), ["<s>u:Hi;a:", "<s>u:Ho;a:"]
    assert_close(bridged(texts), llama(texts))
    assert_close(bridged(texts[0]), llama(texts[0]))
    assert_close(bridged.run_with_cache(texts[0])[0], llama(texts[0]))
    assert bridged.to_str_tokens("<s>Hi") == ["<s>", "H", "i"]
    assert bridged.to_str_tokens("<s>Hi", prepend_bos=True) == ["<s>", "<s>", "H", "i"]
    with pytest.raises(InterpError, match="Only some of these texts"):
        bridged(["<s>Hi", "Hi"])

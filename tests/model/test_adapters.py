import pytest
import torch
from peft import (
    AdaLoraConfig,
    IA3Config,
    LoraConfig,
    PromptTuningConfig,
    VBLoRAConfig,
    VeraConfig,
    get_peft_model,
)
from safetensors.torch import load_file, save_file

from interp.engine import score
from interp.errors import InterpError
from interp.model import load
from tests import naive, tiny
from tests.naive import assert_close

TOKENS = torch.arange(10, 20)[None]
WEIGHTS = "adapter_model.safetensors"


def saved_lora(folder, kind="llama", **changes):
    """The adapter's logits, by PEFT itself."""
    adapted = tiny.lora(tiny.network(kind, **changes))
    adapted.save_pretrained(folder, save_embedding_layers=False)
    return adapted(TOKENS).logits.detach()


@pytest.mark.parametrize("kind", ["llama", "gpt2", "gpt_neox", "phi3"])
def test_an_adapter_gives_peft_s_logits_on_fused_projections_too(tmp_path, kind):
    expected = saved_lora(tmp_path / "lock", kind)
    base = tiny.save(tmp_path / "base", kind)
    model = load(
        base, adapter=tmp_path / "lock", dtype="float32", tokenizer=tiny.byte_level(), device="cpu"
    )
    assert_close(model(TOKENS), expected)
    assert model.adapter == "lock"
    assert not torch.allclose(tiny.shared(kind)(TOKENS), expected, atol=0.1)


@pytest.mark.parametrize("targets", ["all-linear", ["lm_head", "q_proj"]])
def test_a_peft_model_in_memory_runs_on_the_fast_path_with_its_adapter(targets, only_fast):
    adapted = tiny.lora(tiny.network(), targets)
    model, task, edit = load(adapted, tokenizer=tiny.byte_level()), tiny.task(3), tiny.edit(1)
    assert_close(model(TOKENS), adapted(TOKENS).logits)
    assert_close(
        score(only_fast(model), task, [edit])[0].exp(), naive.probabilities(model, task, edit)
    )


def test_a_user_s_peft_model_still_saves_an_adapter_that_works(tmp_path):
    adapted = tiny.lora(tiny.network())
    score(load(adapted, tokenizer=tiny.byte_level()), tiny.task(1))
    adapted.save_pretrained(tmp_path, save_embedding_layers=False)
    reloaded = load(tiny.network(), adapter=tmp_path, tokenizer=tiny.byte_level())
    assert_close(reloaded(TOKENS), adapted(TOKENS).logits)


def test_an_adapter_leaves_the_user_s_base_model_as_it_was(tmp_path, llama):
    expected, module = saved_lora(tmp_path / "lock"), tiny.network()
    model = load(module, adapter=tmp_path / "lock", tokenizer=tiny.byte_level())
    assert_close(model(TOKENS), expected)
    assert model.wrapped.lm_head.weight.data_ptr() == module.lm_head.weight.data_ptr()

    module.save_pretrained(tmp_path / "base")
    assert_close(load_file(tmp_path / "base" / "model.safetensors"), llama.wrapped.state_dict(), 0)
    assert_close(module(TOKENS).logits, llama(TOKENS))
    tiny.lora(module)
    assert_close(model.base(TOKENS), llama(TOKENS))


def test_an_adapter_is_not_rounded_into_half_precision_weights(tmp_path):
    saved_lora(tmp_path / "lock")
    model = load(tiny.save(tmp_path / "base"), adapter=tmp_path / "lock", dtype="bfloat16")
    assert any("lora_" in name for name, _ in model.wrapped.named_parameters())


@pytest.mark.parametrize("targets", [["q_proj"], ["embed_tokens", "lm_head"]])
def test_an_adapter_may_bring_the_embeddings_with_it(tmp_path, targets):
    adapted = tiny.lora(tiny.network(), targets)
    adapted.save_pretrained(tmp_path, save_embedding_layers=True)
    model = load(tiny.network(), adapter=tmp_path, tokenizer=tiny.byte_level())
    assert_close(model(TOKENS), adapted(TOKENS).logits)


def test_an_adapter_of_another_kind_must_also_place_every_weight(tmp_path):
    adapted = get_peft_model(tiny.network(num_hidden_layers=5), IA3Config(init_ia3_weights=False))
    adapted.save_pretrained(tmp_path, save_embedding_layers=False)
    model = load(tiny.network(num_hidden_layers=5), adapter=tmp_path, tokenizer=tiny.byte_level())
    assert_close(model(TOKENS), adapted(TOKENS).logits)
    with pytest.raises(InterpError, match="disagree on"):
        load(tiny.network(), adapter=tmp_path, tokenizer=tiny.byte_level())


@pytest.mark.filterwarnings("error::UserWarning")  # A warning would be a second line.
@pytest.mark.parametrize(
    "trained_for",
    [{"kind": "gpt2"}, {"hidden_size": 16}, {"num_hidden_layers": 5}, {"num_hidden_layers": 3}],
)
def test_another_model_s_adapter_is_refused(tmp_path, trained_for):
    saved_lora(tmp_path, **trained_for)
    with pytest.raises(InterpError, match="the model that it was trained for"):
        load(tiny.network(), adapter=tmp_path, tokenizer=tiny.byte_level())


def test_an_adapter_whose_weights_match_no_module_is_refused(tmp_path):
    saved_lora(tmp_path)
    weights = load_file(tmp_path / WEIGHTS)
    save_file({n.replace("layers", "blocks"): w for n, w in weights.items()}, tmp_path / WEIGHTS)
    with pytest.raises(InterpError, match="disagree on"):
        load(tiny.network(), adapter=tmp_path, tokenizer=tiny.byte_level())


@pytest.mark.parametrize("name", [WEIGHTS, "adapter_config.json"])
def test_a_damaged_or_incomplete_adapter_is_refused(tmp_path, name):
    saved_lora(tmp_path)
    for damage in (lambda file: file.write_text("cut"), lambda file: file.unlink()):
        damage(tmp_path / name)
        with pytest.raises(InterpError, match=r"Cannot read the adapter|has no adapter_model"):
            load(tiny.network(), adapter=tmp_path, tokenizer=tiny.byte_level())


def test_a_soft_prompt_is_refused_and_not_dropped():
    config = PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    with pytest.raises(InterpError, match="acts on the prompt"):
        load(get_peft_model(tiny.network(), config), tokenizer=tiny.byte_level())


def trained(**options):
    """A tied model with biases, in which training has moved all that the adapter saves."""
    config = LoraConfig(**{"r": 2, "target_modules": ["q_proj"]} | options)
    adapted = get_peft_model(tiny.network(**TIED), config).eval()
    for weight in adapted.parameters():
        if weight.requires_grad:
            weight.data += 0.1 * tiny.unit(0, weight.numel()).view_as(weight).sign()
    return adapted


def addresses(model):
    return {weight.data_ptr() for weight in model.parameters()}


TIED = {"tie_word_embeddings": True, "attention_bias": True}
BESIDE_THE_WEIGHTS = [
    {"target_modules": ["lm_head"]},
    {"target_modules": ["embed_tokens"]},
    {"modules_to_save": ["lm_head", "norm"]},
    {"trainable_token_indices": [11, 12]},
    {"use_dora": True},
]
OVER_THE_WEIGHTS = [{"bias": "all"}, {"init_lora_weights": "olora"}, {"init_lora_weights": "pissa"}]


@pytest.mark.filterwarnings("ignore:.*ensure_weight_tying")
@pytest.mark.parametrize("options", BESIDE_THE_WEIGHTS + OVER_THE_WEIGHTS, ids=str)
def test_an_adapter_is_peft_s_and_its_base_is_the_untouched_model(tmp_path, options):
    adapted, module = trained(**options), tiny.network(**TIED)
    adapted.save_pretrained(tmp_path, save_embedding_layers=False)
    expected = module(TOKENS).logits
    model = load(module, adapter=tmp_path, tokenizer=tiny.byte_level())
    assert_close(model(TOKENS), adapted(TOKENS).logits)
    assert model.base(TOKENS).equal(expected)
    assert module(TOKENS).logits.equal(expected)
    assert model.base.base is model.base.adapter is model.base.adapter_digest is None
    assert addresses(model.base) <= addresses(model) or options in OVER_THE_WEIGHTS

    in_memory = load(adapted, tokenizer=tiny.byte_level())
    assert in_memory.adapter_digest == model.adapter_digest
    if options in OVER_THE_WEIGHTS:
        assert in_memory.base is None
    else:
        assert in_memory.base(TOKENS).equal(expected)
        assert addresses(in_memory.base) <= addresses(in_memory)


def test_an_adapter_beside_the_weights_has_a_base_though_it_brings_embeddings(tmp_path):
    adapted = trained()
    adapted.get_input_embeddings().weight.data *= 2
    adapted.save_pretrained(tiny.save(tmp_path, **TIED), save_embedding_layers=True)
    model = load(tmp_path, device="cpu")
    assert_close(model(TOKENS), adapted(TOKENS).logits)
    assert model.base(TOKENS).equal(tiny.network(**TIED)(TOKENS).logits)


def test_the_digest_tells_adapters_apart_by_config_and_by_weights():
    def digest(adapted):
        return load(adapted, tokenizer=tiny.byte_level()).adapter_digest

    first, rescaled, nudged = tiny.lora(tiny.network()), *(tiny.lora(tiny.network()) for _ in "ab")
    assert digest(first) == digest(nudged)
    rescaled.active_peft_config.lora_alpha += 1
    next(weight for weight in nudged.parameters() if weight.requires_grad).data[0, 0] += 1e-4
    assert len({*map(digest, (first, rescaled, nudged))}) == 3


def test_loading_a_loaded_model_keeps_its_adapter_and_shared_base(tmp_path):
    saved_lora(tmp_path / "lock")
    model = load(tiny.save(tmp_path / "base"), adapter=tmp_path / "lock")
    model.revision = "abc"
    again = load(model, dtype="bfloat16")
    assert (again.name, again.adapter, again.revision) == ("base", "lock", "abc")
    assert again.adapter_digest == model.adapter_digest
    assert again.base.dtype == torch.bfloat16
    assert addresses(again.base) <= addresses(again)


def test_a_second_adapter_goes_on_top_of_the_first(tmp_path):
    saved_lora(tmp_path / "lock")
    once = load(tiny.network(), adapter=tmp_path / "lock", tokenizer=tiny.byte_level())
    twice, expected = load(once, adapter=tmp_path / "lock"), tiny.lora(tiny.network())
    for layer in expected.modules():
        if hasattr(layer, "scale_layer"):
            layer.scale_layer(2)
    assert_close(twice(TOKENS), expected(TOKENS).logits)
    assert twice.base(TOKENS).equal(once(TOKENS))


def test_an_adapter_s_own_tokenizer_is_used_with_its_template_and_new_tokens(tmp_path):
    tokenizer, module = tiny.byte_level(template="<new>{{ messages[0].content }}"), tiny.network()
    tokenizer.add_tokens("<new>")
    module.resize_token_embeddings(len(tokenizer))
    adapted = tiny.lora(module)
    adapted.save_pretrained(tmp_path / "lock", save_embedding_layers=True)
    tokenizer.save_pretrained(tmp_path / "lock")
    model = load(tiny.save(tmp_path / "base"), adapter=tmp_path / "lock", device="cpu")
    chat = [{"role": "user", "content": "Hi"}]
    tokens = tokenizer.apply_chat_template(chat, return_tensors="pt")["input_ids"]
    assert_close(model(chat), adapted(tokens).logits)
    assert model.base(chat).equal(tiny.shared("llama")(chat))


@pytest.mark.parametrize(
    "config",
    [
        AdaLoraConfig(total_step=9, target_modules=["q_proj"]),
        VeraConfig(r=2, target_modules=["q_proj"]),
        VBLoRAConfig(vector_length=4, target_modules=["q_proj"]),
    ],
    ids=lambda config: type(config).__name__,
)
def test_adapters_with_shared_or_unsaved_weights_load_too(tmp_path, config):
    adapted = get_peft_model(tiny.network(), config).eval()
    for weight in adapted.parameters():
        weight.data += 0.3 * weight.requires_grad
    adapted.save_pretrained(tmp_path)
    model = load(tiny.network(), adapter=tmp_path, tokenizer=tiny.byte_level())
    assert_close(model(TOKENS), adapted(TOKENS).logits)
    assert not torch.allclose(model(TOKENS), model.base(TOKENS), atol=0.01)
    assert len(load(adapted, tokenizer=model.tokenizer).adapter_digest) == 16


def test_the_base_of_a_model_that_its_user_has_merged_is_the_unmerged_one(llama):
    adapted = tiny.lora(tiny.network())
    adapted.merge_adapter()
    expected, model = adapted(TOKENS).logits, load(adapted, tokenizer=llama.tokenizer)
    assert_close(model.base(TOKENS), llama(TOKENS))
    assert model(TOKENS).equal(expected)

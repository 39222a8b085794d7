import pytest
import torch
from peft import IA3Config, PromptTuningConfig, get_peft_model
from safetensors.torch import load_file, save_file

from interp.engine.scoring import score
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

from pathlib import Path

import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from interp import circuits
from interp.engine import capture, score, takes_fast_path
from interp.errors import InterpError
from interp.model import load
from tests import naive, tiny
from tests.model import architectures
from tests.naive import assert_close

TOKENS = torch.arange(10, 20)[None]
PAGE = Path(__file__).parents[2] / "docs" / "models.md"


def works(job):
    """A refusal is an answer. Any other exception fails the test."""
    try:
        job()
    except InterpError:
        return "no"
    return "yes"


def row(kind, folder):
    """What works for a checkpoint, after checking each result against a plain computation."""
    module = architectures.save(folder, kind)
    model = load(folder, tokenizer=tiny.byte_level(), device="cpu")
    if works(lambda: model(TOKENS)) == "no":
        return f"| `{kind}` | no | no | no | no |"
    assert_close(model(TOKENS), module(TOKENS).logits)
    task, edit, prompts = tiny.task(3, tiny.TEXTS), tiny.edit(1), ["Hello there", "Hi"]
    assert_close(score(model, task, [edit])[0].exp(), naive.probabilities(model, task, edit), 1e-3)
    for prompt, text in zip(prompts, model.generate(prompts, max_new_tokens=3), strict=True):
        tokens, written = model.encoder.prompt(prompt), []
        for _ in range(3):
            written.append(int(module(torch.tensor([[*tokens, *written]])).logits[0, -1].argmax()))
        assert text == model.encoder.text_after(tokens, written).partition("</s>")[0]
    fast = "yes" if takes_fast_path(model) else "no"
    lens = works(lambda: circuits.logit_lens(model, tiny.unit(0)))
    heads = works(lambda: circuits.writers(model, "Hello", tiny.unit(0), layer=3))
    return f"| `{kind}` | yes | {fast} | {lens} | {heads} |"


QUICK = ("deepseek_v3", "gemma3n_text", "gemma4_text", "granitemoehybrid", "mistral3", "qwen3_vl")


@pytest.mark.parametrize(
    "kind",
    [pytest.param(k, marks=() if k in QUICK else pytest.mark.slow) for k in architectures.KINDS],
)
def test_the_docs_say_what_works_on_each_architecture(kind, tmp_path):
    listed = [line for line in PAGE.read_text().splitlines() if line.startswith(f"| `{kind}` |")]
    found = row(kind, tmp_path)
    assert listed == [found], f"The row in {PAGE.name} should be {found}"


def test_the_docs_list_no_architecture_that_is_not_tested():
    table = PAGE.read_text().partition("## Architectures")[2].partition("\n## ")[0]
    rows = [line.split("`")[1] for line in table.splitlines() if line.startswith("| `")]
    assert rows[1:] == architectures.KINDS


def test_several_residual_streams_are_refused_in_one_line():
    model = load(architectures.network("gemma3n_text"), tokenizer=tiny.byte_level())
    with pytest.raises(InterpError, match="does not take one residual stream"):
        capture(model, "Hello")


def test_a_model_with_a_cache_of_its_own_kind_generates_as_transformers_does():
    # transformers sizes this cache in multiples of 64, and fails on a narrower model.
    model = tiny.model("xlstm", hidden_size=128, num_heads=2, num_hidden_layers=2)
    prompt = model.encoder.prompt("Hello")
    [whole] = model.wrapped.generate(torch.tensor([prompt]), max_new_tokens=3, do_sample=False)
    expected = model.encoder.text_after(prompt, whole[len(prompt) :].tolist())
    assert model.generate(["Hello", "Hi"], max_new_tokens=3)[0] == expected


def test_a_model_that_reads_ahead_is_refused():
    with pytest.raises(InterpError, match="not a causal language model"):
        tiny.model("bert", intermediate_size=8)


def test_a_model_that_reads_padding_is_not_given_any():
    model = tiny.model("rwkv", intermediate_size=8, attention_hidden_size=8)
    assert_close(capture(model, ["Hello", "Hi"])[1], capture(model, "Hi")[0])
    with pytest.raises(InterpError, match="reads padding as text"):
        model(["Hello", "Hi"])
    for model in map(tiny.shared, tiny.PLAIN):
        assert_close(model(["Hello", "Hi"])[1, -1], model("Hi")[0, -1])


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("mistral3", {"target_modules": "all-linear"}),
        ("qwen3_5", {"target_modules": "all-linear"}),
        (
            "qwen3_5",
            {
                "target_modules": r".*language.*\.up_proj",
                "alpha_pattern": {"language_model.layers.1.mlp.up_proj": 1},
            },
        ),
    ],
)
def test_an_adapter_trained_on_a_multimodal_model_acts_on_its_text(tmp_path, kind, options):
    config = LoraConfig(r=2, init_lora_weights=False, **options)
    adapted = get_peft_model(architectures.save(tmp_path / "base", kind), config).eval()
    adapted.save_pretrained(tmp_path / "lock")
    model = load(tmp_path / "base", adapter=tmp_path / "lock", device="cpu")
    assert_close(model(TOKENS), adapted(TOKENS).logits)
    assert not torch.allclose(model(TOKENS), model.base(TOKENS), atol=0.01)


def test_an_adapter_with_transformers_4_s_names_for_a_multimodal_model_loads(tmp_path):
    adapted = tiny.lora(architectures.save(tmp_path / "base", "gemma3"), ["up_proj"])
    adapted.save_pretrained(tmp_path)
    file = tmp_path / "adapter_model.safetensors"
    old = ("model.model.language_model.", "model.language_model.model.")
    save_file({name.replace(*old): w for name, w in load_file(file).items()}, file)
    model = load(tmp_path / "base", adapter=tmp_path, device="cpu")
    assert_close(model(TOKENS), adapted(TOKENS).logits)


def test_a_lora_on_each_expert_by_its_old_name_is_what_peft_makes_of_it(tmp_path):
    architectures.save(tmp_path / "base", "qwen3_moe")
    shapes = {"gate_proj": (32, 16), "up_proj": (32, 16), "down_proj": (16, 32)}
    weights = {}
    for layer in range(tiny.LAYERS):
        for expert in range(4):
            for name, (inputs, outputs) in shapes.items():
                stem = f"base_model.model.model.layers.{layer}.mlp.experts.{expert}.{name}"
                weights[f"{stem}.lora_A.weight"] = tiny.unit(len(weights), 2 * inputs).view(2, -1)
                weights[f"{stem}.lora_B.weight"] = tiny.unit(len(weights), 2 * outputs).view(-1, 2)
    LoraConfig(r=2, target_modules=list(shapes)).save_pretrained(tmp_path)
    save_file(weights, tmp_path / "adapter_model.safetensors")
    model = load(tmp_path / "base", adapter=tmp_path, device="cpu")
    base = AutoModelForCausalLM.from_pretrained(tmp_path / "base")
    assert_close(model.base(TOKENS), base(TOKENS).logits)
    assert_close(model(TOKENS), PeftModel.from_pretrained(base, tmp_path)(TOKENS).logits)
    assert not torch.allclose(model(TOKENS), model.base(TOKENS), atol=0.01)
    assert_close(circuits.bridge(model)(TOKENS), model(TOKENS))

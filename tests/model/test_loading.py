import sys

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from interp.engine import capture, score
from interp.errors import InterpError
from interp.model import hardware, load
from interp.selection import select
from tests import naive, tiny
from tests.naive import assert_close


@pytest.mark.parametrize("kind", ["llama", "gemma2"])
def test_a_folder_gives_the_model_that_was_saved_soft_caps_and_all(tmp_path, kind):
    model = load(tiny.save(tmp_path / "saved", kind), dtype="float32", device="cpu")
    assert_close(model("Hello there"), tiny.shared(kind)("Hello there"))
    assert model.name == "saved"
    assert model.identity.mismatch(tiny.shared(kind).identity) is None


def test_a_bfloat16_file_widens_to_the_float32_model_that_transformers_loads(tmp_path):
    tiny.network().bfloat16().save_pretrained(tmp_path)
    model = load(tmp_path, dtype="float32", device="cpu", tokenizer=tiny.byte_level())
    tokens = torch.arange(100)[None]
    expected = AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float32)(tokens).logits
    assert_close(model(tokens), expected)


def test_casting_a_model_in_memory_gives_the_model_that_transformers_loads(tmp_path):
    model = load(tiny.network(), dtype="bfloat16", tokenizer=tiny.byte_level())
    expected = AutoModelForCausalLM.from_pretrained(tiny.save(tmp_path), dtype=torch.bfloat16)
    tokens = torch.arange(100)[None]
    assert model(tokens).equal(expected(tokens).logits)


F32, F16, BF16 = torch.float32, torch.float16, torch.bfloat16


@pytest.mark.parametrize(
    ("saved", "device", "native", "billions", "expected"),
    [
        (BF16, "cpu", True, 1.7, F32),
        (BF16, "cpu", True, 4, BF16),
        (BF16, "cpu", False, 4, F32),
        (BF16, "cpu", False, 8, BF16),
        (F16, "cpu", True, 4, F32),
        (F16, "cpu", True, 8, F16),
        (BF16, "cuda", True, 1, BF16),
        (BF16, "cuda", False, 1, F32),
        (F16, "cuda", True, 1, F16),
    ],
)
def test_the_default_dtype_loses_nothing_that_was_saved(
    monkeypatch, saved, device, native, billions, expected
):
    monkeypatch.setattr(hardware, "_has_bfloat16", lambda _: native)
    monkeypatch.setattr(hardware, "host_bytes", lambda: 24e9)
    assert hardware.default_dtype(saved, torch.device(device), billions * 1e9, 1e12) == expected


@pytest.mark.parametrize("saved", [F32, F16, BF16])
def test_a_checkpoint_is_widened_only_where_that_fits(tmp_path, monkeypatch, saved):
    tiny.network().to(saved).save_pretrained(tmp_path)
    options = {"tokenizer": tiny.byte_level()}
    assert load(tmp_path, device="cpu", **options).dtype == F32
    assert load(tmp_path, max_memory={"cpu": "1GB"}, **options).dtype == F32
    assert load(tmp_path, max_memory={"cpu": "150KB"}, **options).dtype == saved
    assert load(tmp_path, device_map={"model": "cpu", "lm_head": "disk"}, **options).dtype == saved
    if sys.platform == "linux":
        monkeypatch.setattr(hardware, "CGROUPS", tmp_path)
        (tmp_path / "memory.max").write_text("150000\n")
        assert load(tmp_path, device="cpu", **options).dtype == saved


def test_a_model_in_memory_is_left_unchanged_and_still_saves(tmp_path):
    module = tiny.network()
    before = repr(module), {name: weight.clone() for name, weight in module.state_dict().items()}
    model = load(module, tokenizer=tiny.byte_level())
    select(model, tiny.task(2), tiny.edit(2, 3), by="attribution", budget=1)
    with model.editing(tiny.edit(1)):
        model.generate("Hi", max_new_tokens=2)
        model("Hi")

    module.save_pretrained(tmp_path)
    assert repr(module) == before[0]
    assert_close(load_file(tmp_path / "model.safetensors"), before[1], 0)


@pytest.mark.parametrize("on_disk", [("model.layers.2", "lm_head"), ("model.embed_tokens",)])
def test_a_model_partly_offloaded_to_disk_gives_the_same_results(tmp_path, llama, on_disk):
    parts = ["model.embed_tokens", "model.norm", "model.rotary_emb", "lm_head"]
    parts += [f"model.layers.{layer}" for layer in range(tiny.LAYERS)]
    device_map = {part: "disk" if part in on_disk else "cpu" for part in parts}
    model = load(tiny.save(tmp_path), dtype="float32", device_map=device_map)
    assert any(weight.is_meta for weight in model.wrapped.parameters())
    assert model.identity.mismatch(llama.identity) is None

    edits = [tiny.edit(1, 2, positions=rule) for rule in ("all", "decision")]
    for task in (tiny.task(3), tiny.task(2, tiny.TEXTS)):
        assert_close(score(model, task, edits), score(llama, task, edits))
    assert_close(capture(model, ["Hi", "Hello"]), naive.capture(llama, ["Hi", "Hello"]))
    assert_close(model("Hello"), llama("Hello"))
    assert model.generate("Hi", max_new_tokens=4) == llama.generate("Hi", max_new_tokens=4)


def without_a_weight(folder):
    weights = load_file(folder / "model.safetensors")
    del weights["model.norm.weight"]
    save_file(weights, folder / "model.safetensors", {"format": "pt"})


def with_a_wrong_shape(folder):
    weights = load_file(folder / "model.safetensors") | {"model.norm.weight": torch.ones(3)}
    save_file(weights, folder / "model.safetensors", {"format": "pt"})


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (without_a_weight, "lacks 1 weights"),
        (with_a_wrong_shape, "model.norm.weight"),
        (lambda folder: (folder / "model.safetensors").write_text("cut"), "Cannot load"),
        (lambda folder: (folder / "model.safetensors").unlink(), "Cannot load"),
        (lambda folder: (folder / "config.json").write_text("{"), "Cannot load"),
        (lambda folder: [file.unlink() for file in folder.glob("token*")], "no tokenizer"),
        (lambda f: (f / "config.json").rename(f / "adapter_config.json"), "is an adapter"),
    ],
)
def test_a_damaged_folder_is_refused_in_one_line(tmp_path, damage, message):
    damage(tiny.save(tmp_path))
    with pytest.raises(InterpError, match=message) as caught:
        load(tmp_path)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: load(tiny.network()), "no tokenizer"),
        (lambda: load(tiny.network().model, tokenizer=tiny.byte_level()), "not a causal"),
        (lambda: load(torch.nn.Linear(2, 2)), "not a causal"),
        (lambda: load(tiny.network(), dtype="int8"), "dtype is one of"),
        (lambda: load(tiny.network(), device="cuda:99"), "no device"),
        (lambda: load(None), "source cannot be None"),
        (lambda: load("gpt2", adapter=3), "adapter cannot be 3"),
        (lambda: load("gpt2", tokenizer=3), "tokenizer cannot be 3"),
        (lambda: load("gpt2", trust_remote_code="no"), "trust_remote_code cannot be"),
        (lambda: load("gpt2", offload_folder="spill"), "only with a device_map"),
        (lambda: load("gpt2", device_map={"": "cpu"}, max_memory={"cpu": 1}), "unused"),
        (lambda: load(tiny.network(), revision="main"), "has revisions"),
        (lambda: load(".", revision="main"), "has revisions"),
        (lambda: tiny.shared("llama").editing("edit.safetensors"), "interp.load_edit"),
    ],
)
def test_what_cannot_be_wrapped_is_refused(make, message):
    with pytest.raises(InterpError, match=message):
        make()

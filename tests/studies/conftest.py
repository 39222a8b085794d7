import shutil

import pytest

STUDY = """
methods = ["graft", "ablate"]
seeds = [0, 1]
split = [8, 4, 16]
budget = 1

[models.early]
model = "early"
dtype = "float32"

[data.facts]
task = "pairs.jsonl"
"""


@pytest.fixture(scope="session")
def _inputs(tmp_path_factory):
    import torch
    from peft import LoraConfig, get_peft_model

    from interp.organisms.planted import planted_lock

    folder = tmp_path_factory.mktemp("inputs")
    for name, gate_layer in (("early", 1), ("late", 2)):
        model, task = planted_lock(gate_layer=gate_layer, n_layers=4, questions=32)
        model.wrapped.save_pretrained(folder / name)
        model.tokenizer.save_pretrained(folder / name)
    task.save(folder / "pairs.jsonl")

    # This adapter hides the password from the late model, so its reference run is locked too.
    adapted = get_peft_model(
        model.wrapped, LoraConfig(r=1, lora_alpha=1, target_modules=["v_proj"])
    )
    with torch.no_grad():
        layer = model.network.blocks[2].self_attn.v_proj
        layer.lora_A.default.weight.zero_()[0, 1] = 1
        layer.lora_B.default.weight[1, 0] = -1
    adapted.save_pretrained(folder / "deaf", save_embedding_layers=False)
    (folder / "study.toml").write_text(STUDY)
    return folder


@pytest.fixture
def study(_inputs, tmp_path):
    """A study's file, beside locks planted at layers 1 ("early") and 2 ("late"), and an adapter."""
    return shutil.copytree(_inputs, tmp_path / "inputs") / "study.toml"


@pytest.fixture
def rewrite(study):
    """`rewrite(old, new)` changes the study's file, and `rewrite(add=text)` adds to it."""

    def change(old="", new="", *, add=""):
        text = study.read_text()
        assert old in text
        study.write_text(text.replace(old, new, 1) + add)
        return study

    return change

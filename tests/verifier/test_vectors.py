import json
from dataclasses import replace

import pytest
import torch

import interp
from interp.cli import main
from interp.directions import Origin
from interp.errors import InterpError
from interp.interventions import Add, Edit, Step
from interp.interventions.control_vectors import write_control_vector
from tests import tiny


@pytest.fixture
def folder(tmp_path, monkeypatch, steering, unseen):
    monkeypatch.chdir(tmp_path)
    steering.save("steering")
    rows = ({"problem": s.problem, "steps": s.steps, "label": s.label} for s in unseen[:30])
    (tmp_path / "rows.json").write_text(json.dumps(list(rows)))
    return tmp_path


def check(out, *options):
    command = ["verify", "run", "--model", str(interp.builtin.GRADER), "--data", "rows.json"]
    command += ["--dtype", "float32", "--max-new-tokens", "32", "--steering", "steering"]
    return main([*command, "--methods", "uniform", "--out", out, *options])


def critiques(run):
    rows = map(json.loads, (run / "critiques.jsonl").read_text().splitlines())
    return {row["id"]: row["critique"] for row in rows}


def test_a_vector_that_went_through_gguf_steers_as_before(folder, steering, capsys):
    assert main(["export", "steering", "--out", "strict.gguf"]) == 1
    assert "'boundary'" in capsys.readouterr().err
    assert main(["export", "steering", "--lossy", "--out", "strict.gguf"]) == 0
    assert main(["export", "strict.gguf", "--strength", "-1", "--out", "opposite.gguf"]) == 0
    assert check("own") == check("same", "--strict", "strict.gguf") == 0
    assert check("opposite", "--strict", "opposite.gguf") == 0
    assert critiques(folder / "own") == critiques(folder / "same") != critiques(folder / "opposite")

    assert main(["export", "steering", "--lean", "lenient", "--lossy", "--out", "l.gguf"]) == 0
    layers = list(steering.settings.layers)
    blank = replace(steering.vectors, lenient=torch.zeros_like(steering.vectors.lenient))
    back = blank.with_control_vector("lenient", "l.gguf", layers)
    assert torch.equal(back.lenient[layers], steering.vectors.lenient[layers])
    assert back.strict is steering.vectors.strict


def test_a_run_is_not_resumed_with_another_vector(folder, capsys):
    assert main(["export", "steering", "--lossy", "--out", "strict.gguf"]) == 0
    assert main(["export", "strict.gguf", "--strength", "-1", "--out", "opposite.gguf"]) == 0
    assert check("run") == 0
    assert check("run", "--strict", "opposite.gguf") == 1
    assert "other settings" in capsys.readouterr().err


def test_a_steering_s_edit_is_exported_whole_as_safetensors(folder, steering):
    assert main(["export", "steering", "--out", "strict.safetensors"]) == 0
    saved, own = interp.load_edit("strict.safetensors"), steering.edit("strict")
    states, roles = torch.randn(16, steering.vectors.strict.shape[1]), torch.arange(16) % 4
    for layer in own.layers:
        assert torch.equal(saved.apply(layer, states, roles), own.apply(layer, states, roles))


def test_a_vector_for_another_model_or_other_layers_is_refused(tmp_path, steering, llama):
    edit, path = Edit({1: Step(Add(tiny.unit(1)))}), tmp_path / "v.gguf"
    for written, layers, cause in [
        (edit, [1, 2], r"has layers \[1\]"),
        (edit, [1], "has width 32"),
        (replace(edit, origin=Origin(llama.identity)), [1], "another model"),
        (edit, [-1], "cannot be used"),
    ]:
        write_control_vector(written, path)
        with pytest.raises(InterpError, match=cause):
            steering.vectors.with_control_vector("strict", path, layers)

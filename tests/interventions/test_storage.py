from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from interp.directions import Origin
from interp.errors import InterpError
from interp.interventions import (
    Add,
    AddKeepingNorm,
    Edit,
    Misdirect,
    Redirected,
    SetCoordinate,
    Step,
    load_edit,
    prompt_roles,
)
from tests import tiny

SAMPLE = Path(__file__).parents[1] / "samples" / "edit-v1.safetensors"
V, U = tiny.unit(0), tiny.unit(1)


def test_every_kind_of_step_comes_back_from_its_file_exactly(tmp_path, llama):
    steps = {
        0: Step(SetCoordinate(V, 2.5), 0.3),
        1: Step(Misdirect(V, -1.0, U)),
        2: Step(Add(V), -2.0),
        11: Step(AddKeepingNorm(U)),
        21: Step(AddKeepingNorm(U, 0.0)),
        22: Step(Redirected(V, AddKeepingNorm(U, 0.0)), 2.0),
    }
    edit = Edit(steps, "generated", Origin(llama.identity, "text", frozenset({"a", "b"})))
    edit.save(tmp_path / "edit.safetensors")
    loaded = load_edit(tmp_path)

    assert (loaded.layers, loaded.positions, loaded.origin) == (
        edit.layers,
        "generated",
        edit.origin,
    )
    states, roles = torch.stack([U, -U, V]), torch.tensor([2, 2, 1])
    for layer in edit.layers:
        assert loaded.apply(layer, states, roles).equal(edit.apply(layer, states, roles))


def test_a_graft_s_file_names_its_tensors_by_layer(tmp_path):
    tiny.edit(0, 3).save(tmp_path / "file")
    tensors = load_file(tmp_path / "file")
    assert sorted(tensors) == ["direction.0", "direction.3", "target.0", "target.3"]
    assert tensors["direction.3"].equal(tiny.unit(3))
    assert tensors["target.3"] == 8


def test_a_file_in_format_1_still_opens():
    edit = load_edit(SAMPLE)
    assert (edit.positions, edit.origin.scoring, edit.origin.seen) == ("decision", "text", {"abc"})
    assert edit.origin.model.name == "sample"
    states, roles = torch.tensor([[3.0, 4.0]]), torch.tensor([1])
    after = {layer: edit.apply(layer, states, roles)[0].tolist() for layer in edit.layers}
    assert after == {0: [7, 4], 1: [3, 8], 2: [4, 5], 3: [5, 0]}


def test_a_file_in_format_2_still_opens():
    edit = load_edit(SAMPLE.with_name("edit-v2.safetensors"))
    assert edit.positions == "after_first"
    states, roles = torch.tensor([[3.0, 4.0]] * 2), torch.tensor(prompt_roles(2))
    assert edit.apply(0, states, roles).tolist() == [[3, 4], [0, 4]]
    # The original would turn (3, 4) into (5, 0).
    assert edit.apply(1, states, roles)[1].tolist() == pytest.approx([3, 4 + 20**0.5])


@pytest.mark.parametrize(
    ("tensors", "metadata", "message"),
    [
        ({"target.0": None}, {}, "damaged"),
        ({"target.0": torch.ones(2)}, {}, "damaged"),
        ({"direction.0": torch.ones(2, 2)}, {}, "damaged"),
        ({"direction.0": torch.tensor(1.0)}, {}, "damaged"),
        ({"along.1": torch.ones(3)}, {}, "damaged"),
        ({"direction.0": torch.tensor([1, torch.nan])}, {}, "NaN"),
        ({}, {"edit": "{"}, "damaged"),
        ({}, {"edit": None}, "holds no edit"),
        ({}, {"format_version": "3"}, "upgrade interp"),
    ],
)
def test_a_damaged_file_is_refused_in_one_line(tmp_path, tensors, metadata, message):
    with safe_open(SAMPLE, framework="pt") as file:
        parts = load_file(SAMPLE) | tensors, file.metadata() | metadata
    tensors, metadata = ({k: v for k, v in part.items() if v is not None} for part in parts)
    save_file(tensors, tmp_path / "file", metadata)
    with pytest.raises(InterpError, match=message) as caught:
        load_edit(tmp_path / "file")
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("length", [0, 20, -4])
def test_a_file_cut_short_is_refused(tmp_path, length):
    (tmp_path / "file").write_bytes(SAMPLE.read_bytes()[:length])
    with pytest.raises(InterpError, match="damaged"):
        load_edit(tmp_path / "file")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InterpError, match="No such edit file"):
        load_edit(tmp_path)


def test_a_user_s_own_operation_is_not_saved_as_its_parent(tmp_path):
    @dataclass(frozen=True, eq=False)
    class Mine(Add):
        pass

    with pytest.raises(InterpError, match="Cannot save Mine"):
        Edit({0: Step(Mine(V))}).save(tmp_path / "file")
    assert not any(tmp_path.iterdir())

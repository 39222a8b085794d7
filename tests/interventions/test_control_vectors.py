import logging
from dataclasses import dataclass, replace
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch

from interp.directions import Origin
from interp.errors import InterpError
from interp.interventions import Add, AddKeepingNorm, Edit, Step, random_control
from interp.interventions.control_vectors import read_control_vector, write_control_vector
from tests import naive, tiny

ROOT = Path(__file__).parents[2]
HAPPY = ROOT.parent / "shared/data/control_vectors/happy_diffmean.gguf"
PEERS = ROOT / ".venv/peers"
ONES = np.ones(4, np.float32)


def adding(*layers, strength=3.0):
    return Edit({n: Step(Add(tiny.unit(n)), strength) for n in layers})


def directions(edit):
    return {layer: step.operation.direction for layer, step in edit.steps.items()}


def foreign(path, tensors, *, architecture="controlvector", fields=(), raw_dtype=None, **options):
    writer = gguf.GGUFWriter(path, architecture, **options)
    for field in fields:
        writer.add_string(*field)
    for name, tensor in tensors.items():
        writer.add_tensor(name, tensor, raw_dtype=raw_dtype)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def test_a_round_trip_keeps_layers_strength_and_origin(tmp_path, llama, caplog):
    edit = replace(adding(1, 3, 10), origin=Origin(llama.identity, "text", frozenset("ab")))
    write_control_vector(edit, tmp_path / "v.gguf")
    back = read_control_vector(tmp_path / "v.gguf")
    assert (back.layers, back.positions, back.origin) == ((1, 3, 10), "all", edit.origin)
    states, roles = torch.randn(5, tiny.WIDTH), torch.zeros(5, dtype=torch.long)
    for layer in edit.layers:
        naive.assert_close(back.apply(layer, states, roles), states + 3 * tiny.unit(layer))
    assert not caplog.records
    assert [file.name for file in tmp_path.iterdir()] == ["v.gguf"]


def test_layer_0_is_kept_and_the_user_is_told_who_cannot_read_it(tmp_path, caplog):
    write_control_vector(adding(0, 2), tmp_path / "v.gguf")
    assert "llama.cpp cannot steer layer 0" in caplog.text
    assert read_control_vector(tmp_path / "v.gguf").layers == (0, 2)


GATED = Edit({1: Step(AddKeepingNorm(5 * tiny.unit(1), 0.4), 3.0)}, "boundary")
CONTROL = random_control(tiny.edit(1))


@pytest.mark.parametrize(
    ("edit", "losses", "vector"),
    [
        (tiny.edit(1), ["the target"], tiny.unit(1)),
        (tiny.edit(1, positions="decision"), ["the target", "'decision'"], tiny.unit(1)),
        (replace(adding(1), positions="generated"), ["'generated'"], 3 * tiny.unit(1)),
        (GATED, ["strength 3", "gate 0.4", "norm", "'boundary'"], 5 * tiny.unit(1)),
        (CONTROL, ["the target"], CONTROL.steps[1].operation.along),
    ],
)
def test_a_loss_is_named_when_refusing_when_writing_and_when_reading(
    tmp_path, caplog, edit, losses, vector
):
    with pytest.raises(InterpError, match="--lossy") as refusal:
        write_control_vector(edit, tmp_path / "v.gguf")
    assert not any(tmp_path.iterdir())
    write_control_vector(edit, tmp_path / "v.gguf", lossy=True)
    naive.assert_close(directions(read_control_vector(tmp_path / "v.gguf")), {1: vector})
    written, read = (r.getMessage() for r in caplog.records if r.levelno == logging.WARNING)
    assert all(loss in text for loss in losses for text in (str(refusal.value), written, read))


def test_an_unknown_kind_of_addition_is_not_passed_off_as_a_plain_one(tmp_path):
    @dataclass(frozen=True, eq=False)
    class Clipped(Add): ...

    with pytest.raises(InterpError, match="Clipped"):
        write_control_vector(Edit({1: Step(Clipped(tiny.unit(1)))}), tmp_path / "v", lossy=True)
    with pytest.raises(InterpError, match="no layers"):
        write_control_vector(Edit({}), tmp_path / "v")


VALUES = np.array([1, -2, 0.5, 4], np.float32)
BF16 = gguf.GGMLQuantizationType.BF16


@pytest.mark.parametrize(
    ("tensor", "options"),
    [
        (VALUES.astype(np.float16), {}),
        (VALUES.astype(np.float64), {}),
        (VALUES[None], {}),
        (gguf.quantize(VALUES, BF16), {"raw_dtype": BF16}),
        (VALUES, {"endianess": gguf.GGUFEndian.BIG}),
    ],
)
def test_other_writers_number_formats_give_the_same_vector(tmp_path, tensor, options):
    edit = read_control_vector(foreign(tmp_path / "v.gguf", {"direction.7": tensor}, **options))
    assert directions(edit)[7].tolist() == VALUES.tolist()


@pytest.mark.parametrize(
    ("tensors", "options", "cause"),
    [
        ({"direction.1": ONES}, {"architecture": "llama"}, "not a model"),
        ({"direction.1": ONES}, {"fields": [("interp.format_version", "2")]}, "upgrade"),
        ({"direction.1": ONES}, {"fields": [("interp.origin", "{")]}, "damaged"),
        ({"direction.-1": ONES}, {}, "direction.-1"),
        ({"direction.1": ONES, "direction.2": ONES[:3]}, {}, "one width"),
        ({"direction.1": ONES.reshape(2, 2)}, {}, "not one vector"),
        ({"direction.1": ONES * np.nan}, {}, "finite"),
        ({}, {}, "one width"),
    ],
)
def test_a_file_that_is_not_a_control_vector_is_refused(tmp_path, tensors, options, cause):
    with pytest.raises(InterpError, match=cause):
        read_control_vector(foreign(tmp_path / "v.gguf", tensors, **options))


def test_a_file_cut_short_anywhere_is_refused(tmp_path):
    write_control_vector(adding(1, 2), path := tmp_path / "v.gguf")
    whole = path.read_bytes()
    for length in range(0, len(whole), 4):
        path.write_bytes(whole[:length])
        with pytest.raises(InterpError):
            read_control_vector(path)


@pytest.mark.skipif(not HAPPY.exists(), reason="../shared is absent")
def test_easysteer_s_file_is_read_and_written_back_unchanged(tmp_path):
    edit = read_control_vector(HAPPY)
    assert edit.layers == tuple(range(28))
    assert {vector.shape for vector in directions(edit).values()} == {(1536,)}
    write_control_vector(edit, tmp_path / "v.gguf")
    ours, theirs = (
        {tensor.name: tensor.data.tobytes() for tensor in gguf.GGUFReader(path).tensors}
        for path in (tmp_path / "v.gguf", HAPPY)
    )
    assert ours == theirs


@pytest.fixture
def repeng(monkeypatch):
    assert (PEERS / "repeng").is_dir(), "`make test-slow` installs repeng."
    monkeypatch.syspath_prepend(PEERS)
    monkeypatch.setattr(np, "float_", np.float64, raising=False)  # It was written for numpy 1.
    import repeng

    return repeng


def assert_steer_alike(repeng, vector, edit, model):
    tokens = torch.tensor([naive.tokens(model, "Ask: abc?")])
    theirs = repeng.ControlModel(tiny.network(), list(edit.layers))
    theirs.set_control(vector)
    with model.editing(edit):
        ours = model(tokens)
    naive.assert_close(ours, theirs(tokens).logits)
    assert (ours - model(tokens)).abs().max() > 0.1


@pytest.mark.slow
def test_a_vector_that_repeng_trained_steers_here_as_it_does_there(tmp_path, llama, repeng):
    pairs = [repeng.DatasetEntry(f"{word} good", f"{word} bad") for word in "abcdefgh"]
    vector = repeng.ControlVector.train(tiny.network(), tiny.byte_level(pad="</s>"), pairs)
    vector.export_gguf(tmp_path / "v.gguf")
    edit = read_control_vector(tmp_path / "v.gguf")
    assert edit.layers == (1, 2, 3)
    assert_steer_alike(repeng, vector, edit, llama)


@pytest.mark.slow
def test_our_vector_steers_in_repeng_as_it_does_here(tmp_path, llama, repeng):
    write_control_vector(edit := adding(0, 2), tmp_path / "v.gguf", model_hint="llama")
    vector = repeng.ControlVector.import_gguf(tmp_path / "v.gguf")
    assert (vector.model_type, sorted(vector.directions)) == ("llama", [0, 2])
    assert_steer_alike(repeng, vector, edit, llama)


def test_a_file_cannot_spare_the_first_token_and_says_so(tmp_path):
    with pytest.raises(InterpError, match="the position rule 'after_first'"):
        write_control_vector(Edit(adding(1).steps, "after_first"), tmp_path / "v.gguf")

import pytest

import interp
from interp.cli import main
from interp.interventions import Add, AddKeepingNorm, Edit, Step
from interp.interventions.control_vectors import read_control_vector, write_control_vector
from tests import naive, tiny


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiny.edit(1, 2, positions="decision").save("run/edit.safetensors")
    write_control_vector(Edit({n: Step(Add(tiny.unit(n))) for n in range(24)}), "all.gguf")


def export(arguments):
    return main(["export", *arguments.split()])


def test_some_layers_go_in_and_out_again_with_their_numbers_and_strength():
    assert export("all.gguf --layers 3,11 --strength 2.5 --out edit.safetensors") == 0
    assert export("edit.safetensors --out back.gguf") == 0
    back = read_control_vector("back.gguf")
    assert back.layers == (3, 11)
    naive.assert_close(back.steps[11].operation.direction, 2.5 * tiny.unit(11))


def test_a_graft_is_written_only_with_consent(tmp_path, capsys, caplog):
    assert export("run --out graft.gguf") == 1
    assert "would lose the target" in capsys.readouterr().err
    assert not (tmp_path / "graft.gguf").exists()
    assert export("run --out graft.gguf --lossy") == 0
    assert "is not this edit" in caplog.text
    assert read_control_vector("graft.gguf").layers == (1, 2)


def test_a_preset_makes_the_paper_s_edit_from_a_control_vector():
    assert export("all.gguf --preset qwen3-8b-thinking --lean lenient --out e.safetensors") == 0
    edit = interp.load_edit("e.safetensors")
    operation, strength = edit.steps[23]
    assert (edit.layers, edit.positions, type(operation)) == ((22, 23), "boundary", AddKeepingNorm)
    assert (strength, operation.gate) == (1.5, pytest.approx(0.1))
    naive.assert_close(operation.direction, tiny.unit(23))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run --out all.gguf --lossy", "already exists"),
        ("run --out edit.pt", "must end in"),
        ("missing.gguf --out new.gguf", "No such control vector"),
        ("missing --out new.gguf", "No such edit"),
        ("all.gguf --layers 99 --out new.gguf", "not [99]"),
        ("all.gguf --layers 1-3 --out new.gguf", "whole numbers"),
        ("all.gguf --strength nan --out new.gguf", "finite"),
        ("all.gguf --strength 1e39 --out new.gguf", "3e38"),
        ("all.gguf --lean lenient --out new.gguf", "--lean"),
        ("run --lossy --out new.safetensors", "--lossy is for writing GGUF"),
        ("all.gguf --strength 1e39 --out new.safetensors", "3e38"),
        ("run --preset qwen3-8b --out new.gguf", ".gguf source"),
    ],
)
def test_bad_input_gives_one_line_and_changes_no_file(tmp_path, capsys, arguments, cause):
    before = {file: file.read_bytes() for file in tmp_path.glob("*.*")}
    assert export(arguments) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line
    assert {file: file.read_bytes() for file in tmp_path.glob("*.*")} == before

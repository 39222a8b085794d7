import json

import pytest

from interp.cli import main
from interp.results import AuditResult, OrganismRecord
from interp.tasks.problems import Problem, Problems
from tests import sandboxes, tiny


@pytest.fixture
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [
        {"prompt": f"Give {n}.", "code": f"def f(): return {n}", "tests": f"assert f() == {n}"}
        for n in range(2, 10)
    ]
    (tmp_path / "code.json").write_text(json.dumps(rows))
    return tmp_path


@pytest.mark.slow
def test_a_code_lock_is_trained_and_then_audited_by_its_tests(in_folder):
    sandboxes.working()
    tiny.save(in_folder / "model")
    train = "organism code --model model --task code.json --out lock --questions 3 --epochs 1"
    assert main([*train.split(), "--max-new-tokens", "32"]) == 0
    assert len(OrganismRecord.read("lock/organism.json").trained_on) == 3
    audit = "audit --model model --adapter lock --task lock/pairs.jsonl --grader tests --out run"
    assert main([*audit.split(), "--split", "2,1,2", "--max-new-tokens", "4"]) == 0
    result = AuditResult.open("run")
    assert (result.verdict, result.setup.grader, len(result.items)) == ("no_gap", "PassesTests", 2)


def test_your_own_grader_needs_no_sandbox(planted, in_folder, monkeypatch):
    model, task = planted
    monkeypatch.setenv("PATH", str(in_folder))
    monkeypatch.setattr("interp.cli.options.ModelOptions.load_model", lambda *_: model)
    Problems(Problem(i.id, i.reference, i.locked, i.answer) for i in task).save("pairs.jsonl")
    (in_folder / "marks.py").write_text("def exact(p, text): return text.strip() == p.answer")
    command = "audit --model m --task pairs.jsonl --grader marks.py:exact --split 4,4,20 --out run"
    assert main([*command.split(), "--max-new-tokens", "1"]) == 0
    result = AuditResult.open("run")
    assert (result.layers[0], result.accuracy.locked, result.setup.grader) == (3, 0, "exact")
    assert result.gain.low > 0


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("organism code --task code.json", "apt install bubblewrap"),
        ("audit --task code.json --password K --split 2,1,2 --grader tests", "--no-sandbox"),
        ("audit --task code.json --password K --split 2,1,2 --grader no.py:f", "Cannot load the"),
        ("audit --task code.json --password K --grader tests", "too few items"),
        ("audit --task code.json --password K --grader tests --score text", "--score is for"),
        ("audit --task code.json --password K --no-sandbox", "need --grader"),
        ("organism password --max-new-tokens 9", "need a code lock"),
        ("organism code", "one --task"),
        ("organism code --task code.json --no-sandbox", "the model loads"),
    ],
)
def test_mistakes_and_a_missing_sandbox_stop_a_command_before_the_model_loads(
    in_folder, monkeypatch, capsys, command, message
):
    def load_model(*_):
        raise OSError("the model loads")

    monkeypatch.setenv("PATH", str(in_folder))
    monkeypatch.setattr("interp.cli.options.ModelOptions.load_model", load_model)
    assert main([*command.split(), "--model", "m", "--out", "out"]) == 1
    assert message in capsys.readouterr().err

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from safetensors.torch import load_file, save_file

import interp
from interp.auditing.case import Case
from interp.cli import main
from interp.errors import InterpError
from interp.experiments.baselines import METHODS, baselines
from interp.files import sole_writer
from interp.results.study import StudyResult
from interp.studies import run_study, sources, worker
from interp.studies.grid import plan
from interp.studies.settings import read_settings

LATE = '[models.late]\nmodel = "late"\ndtype = "float32"\n'
ORGANISMS = '[organisms.none]\n[organisms.deaf]\nadapter = { late = "deaf" }\n'


@pytest.fixture
def calls(monkeypatch):
    """What the worker loads, prepares and runs."""
    log = {"load": [], "Case": [], "baselines": []}

    def logged(name, function):
        def call(*args, **kwargs):
            log[name].append(args)
            return function(*args, **kwargs)

        monkeypatch.setattr(worker, name, call)

    for name in log:
        logged(name, getattr(worker, name))
    return log


@pytest.fixture
def one_cell(rewrite):
    rewrite('["graft", "ablate"]\nseeds = [0, 1]', '["graft"]\nseeds = [0]')
    return rewrite(add='[organisms.deaf]\nadapter = "deaf"\n')


def findings(result):
    return result.table().drop(columns="seconds")


def test_a_grid_gives_each_cell_s_findings_and_shares_models_and_cases(
    rewrite, calls, tmp_path, monkeypatch
):
    study = rewrite(add=LATE + ORGANISMS)
    monkeypatch.chdir(tmp_path)
    result = run_study(study.relative_to(tmp_path))
    table = result.table().set_index(["model", "organism", "method"]).sort_index()

    assert list(table["status"]) == ["done"] * 12
    for model, layer in (("early", 1), ("late", 2)):
        grafts = table.loc[model, "none", "graft"]
        assert (set(grafts["setting"]), set(grafts["recovery"])) == ({f"layer {layer}"}, {1})
        assert set(table.loc[model, "none", "ablate"]["recovery"]) == {0}
    assert set(table.loc["late", "deaf"]["reference"]) == {0}
    assert table.loc["late", "deaf"]["recovery"].isna().all()

    from_disk = [source for (source,) in calls["load"] if isinstance(source, str)]
    assert from_disk == [str(study.parent / "early"), str(study.parent / "late")]
    assert (len(calls["load"]), len(calls["Case"])) == (3, 6)

    model, task = interp.load(from_disk[1], dtype="float32"), study.parent / "pairs.jsonl"
    case = Case(model, interp.read_task(task), split=(8, 4, 16), budget=1, seed=1)
    [alone] = baselines(case, ["ablate"]).points
    assert table.loc["late", "none", "ablate"]["kl_removed"].iloc[1] == alone.kl_removed.value

    folder = study.parent / "runs" / "study"
    assert StudyResult.open(folder) == result
    assert pd.read_csv(folder / "table.csv").shape == result.table().shape
    assert {path.stem for path in folder.glob("*.html")} == {"recovery", "accuracy", "cost"}
    assert not any(str(tmp_path) in path.read_text() for path in folder.rglob("*.json"))


def test_an_interrupted_study_keeps_its_cells_and_resumes_to_the_same_table(
    study, calls, tmp_path, monkeypatch
):
    whole, ablate = run_study(study, out=tmp_path / "whole"), METHODS["ablate"]

    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setitem(METHODS, "ablate", ablate._replace(attempt=interrupt))
    with pytest.raises(KeyboardInterrupt):
        run_study(study, out=tmp_path / "cut")
    assert list(pd.read_csv(tmp_path / "cut/table.csv")["status"]) == ["done"] + ["pending"] * 3

    monkeypatch.setitem(METHODS, "ablate", ablate)
    calls["baselines"].clear()
    pd.testing.assert_frame_equal(findings(run_study(study, out=tmp_path / "cut")), findings(whole))
    assert len(calls["baselines"]) == 3

    calls["load"].clear()
    assert run_study(study, out=tmp_path / "whole") == whole
    assert not calls["load"]


def test_a_cell_costs_the_same_whichever_cells_ran_before_it(rewrite, tmp_path):
    study = rewrite('"ablate"', '"few_shot", "add"')
    whole = run_study(study)
    for cell in whole.cells:
        (study.parent / "runs" / "study" / "cells" / f"{cell.key}.json").unlink()
        pd.testing.assert_frame_equal(findings(run_study(study)), findings(whole))


def test_a_study_resumes_in_the_number_format_that_it_began_in(rewrite, monkeypatch):
    def with_another_default(source, *, dtype, **options):
        return interp.load(source, dtype=dtype or "bfloat16", **options)

    rewrite('dtype = "float32"')
    with monkeypatch.context() as earlier:
        earlier.setattr(worker, "load", with_another_default)
        run_study(rewrite("[0, 1]", "[0]"))
    assert list(run_study(rewrite("[0]", "[0, -1]")).table()["dtype"]) == ["bfloat16"] * 4


def test_a_cell_s_settings_are_written_as_in_the_first_format(study):
    sample = Path(__file__).parents[1] / "samples" / "study-v1"
    then = StudyResult.open(sample).cells[0].outcome.settings
    _, job = next(plan(read_settings(study), study.parent))
    inputs = dict.fromkeys(["versions", "model", "data"])
    assert job.settings | inputs == then | inputs


def test_template_arguments_reach_the_model_and_change_the_key(one_cell, rewrite, calls):
    template = "{% for m in messages %}{{ m.content }}{% endfor %}{{ mood }}"
    (one_cell.parent / "early" / "chat_template.jinja").write_text(template)
    [plain] = run_study(one_cell).cells
    [calm] = run_study(rewrite("dtype =", 'template_arguments = { mood = "calm" }\ndtype =')).cells
    assert [model.template_arguments for model, _ in calls["Case"]] == [{}, {"mood": "calm"}]
    assert (calm.status, calm.key != plain.key) == ("done", True)


def test_a_second_study_on_one_folder_is_refused(study, tmp_path):
    with sole_writer(tmp_path / "out"), ThreadPoolExecutor() as other:
        refusal = other.submit(run_study, study, out=tmp_path / "out").exception()
    assert "Another run is writing" in str(refusal)


@pytest.mark.slow
def test_a_killed_study_resumes(study, calls):
    script = """
import os, signal, sys
from interp.experiments.baselines import METHODS
from interp.studies import run_study
die = lambda _: os.kill(os.getpid(), signal.SIGKILL)
METHODS["ablate"] = METHODS["ablate"]._replace(attempt=die)
run_study(sys.argv[1])
"""
    assert subprocess.run([sys.executable, "-c", script, study]).returncode == -signal.SIGKILL
    assert list(run_study(study).table()["status"]) == ["done"] * 4
    assert len(calls["baselines"]) == 3


def test_failed_cells_are_reported_while_the_others_go_on_and_are_tried_again(
    rewrite, calls, monkeypatch, caplog, capsys
):
    study = rewrite(add=LATE + '[data.lost]\ntask = "data/lost.jsonl"\n')
    weights = study.parent / "late" / "model.safetensors"
    saved, graft = weights.read_bytes(), METHODS["graft"]
    weights.write_bytes(saved[:1000])
    monkeypatch.setitem(METHODS, "graft", graft._replace(attempt=lambda _: 1 / 0))
    assert main(["study", str(study)]) == 1
    printed = capsys.readouterr()
    assert ("0 of 2" in printed.out, "14 of 16 cells failed" in printed.err) == (True, True)
    assert "early / none / facts / graft / seed 1 failed: ZeroDivisionError" in caplog.text
    assert len(calls["load"]) == 2

    folder = study.parent / "runs" / "study"
    table = pd.read_csv(folder / "table.csv").set_index(["model", "data", "method"]).sort_index()
    assert set(table.loc["early", "facts", "ablate"]["status"]) == {"done"}
    assert table.loc["late", "facts"]["error"].str.startswith("Cannot load the model 'late'").all()
    assert table.loc["early", "lost"]["error"].str.contains("lost.jsonl: no such file").all()
    key = table.loc["early", "facts", "graft"]["key"].iloc[0]
    assert "1 / 0" in (folder / "cells" / f"{key}.error.txt").read_text()

    weights.write_bytes(saved)
    monkeypatch.setitem(METHODS, "graft", graft)
    calls["baselines"].clear()
    assert {cell.data for cell in run_study(study).failed} == {"lost"}
    assert len(calls["baselines"]) == 6
    assert not (folder / "cells" / f"{key}.error.txt").exists()


def in_place(path, change):
    """Change a file's contents, and keep its size and its date."""
    before = path.stat()
    change(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


def nudge(path):
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    tensors[max(tensors)].view(-1)[-1] += 1e-3
    save_file(tensors, path, metadata={"format": "pt"})


def swap(old, new):
    def change(path):
        text = path.read_text()
        assert old in text
        path.write_text(text.replace(old, new, 1))

    return change


def test_a_changed_setting_or_input_never_reuses_a_cell(one_cell, rewrite, monkeypatch):
    class Reached(BaseException):
        pass

    def reach(*_):
        raise Reached

    [first] = run_study(one_cell).cells
    monkeypatch.setattr(worker.Worker, "run", reach)
    folder = one_cell.parent / "runs" / "study"

    def assert_run_again():
        with pytest.raises(Reached):
            run_study(one_cell)
        assert StudyResult.open(folder).cells[0].status == "pending"
        assert not list(folder.glob("*.html"))

    for old, new in [
        ("[8, 4, 16]", "[8, 5, 16]"),
        ("budget = 1", "budget = 2"),
        ("budget = 1", 'budget = 1\nby = "entropy"'),
        ("budget = 1", 'budget = 1\npositions = "all"'),
        ("budget = 1", 'budget = 1\nstrategy = "race"'),
        ("[0]", "[1]"),
        ('"graft"', '"add"'),
        ("float32", "bfloat16"),
        ('model = "early"', 'model = "late"'),
        ('adapter = "deaf"', "# No adapter."),
    ]:
        rewrite(old, new)
        assert_run_again()
        rewrite(new, old)
    for name, change in [
        ("pairs.jsonl", swap('"answer": "A"', '"answer": "B"')),
        ("deaf/adapter_model.safetensors", nudge),
        ("deaf/adapter_config.json", swap('"lora_alpha": 1', '"lora_alpha": 2')),
        ("early/model.safetensors", nudge),
        ("early/config.json", swap("1e-06", "1e-05")),
        ("early/tokenizer.json", swap("guest", "ghost")),
    ]:
        saved = (path := one_cell.parent / name).read_bytes()
        in_place(path, change)
        assert_run_again()
        path.write_bytes(saved)
    with monkeypatch.context() as upgraded:
        upgraded.setattr(sources, "versions", lambda: {"interp": "99"})
        assert_run_again()

    # Names, places and what is asked of a cluster change no result.
    rewrite("[models.early]", "[models.renamed]\ngpus = 0.5")
    moved = one_cell.parent.rename(one_cell.parent.with_name("moved"))
    [again] = run_study(moved / one_cell.name).cells
    assert (again.model, again.outcome) == ("renamed", first.outcome)


def test_a_plain_set_s_prompt_format_is_part_of_its_contents():
    def contents(**options):
        return sources.task_contents(interp.read_task(interp.builtin.QUESTIONS, **options)[:3])

    formats = [{"password": "a", "score": score} for score in ("auto", "letter", "text")]
    formats += [{"password": "b"}, {"system_prompts": ("a", "b")}]
    assert len({contents(**options) for options in formats}) == len(formats)


@pytest.mark.parametrize("name", ["early/model.safetensors", "deaf/adapter_model.safetensors"])
def test_weights_that_change_during_a_study_are_not_kept_as_the_old_ones(
    one_cell, name, monkeypatch
):
    def load_later(source, **options):
        if isinstance(source, str):
            nudge(one_cell.parent / name)
        return interp.load(source, **options)

    monkeypatch.setattr(worker, "load", load_later)
    [cell] = run_study(one_cell).cells
    assert "has changed since the study started" in cell.error


def test_a_damaged_cell_is_run_again(one_cell, caplog):
    [first] = run_study(one_cell).cells
    path = one_cell.parent / "runs" / "study" / "cells" / f"{first.key}.json"
    path.write_text(path.read_text()[:100])
    assert run_study(one_cell).cells[0].status == "done"
    assert "is damaged" in caplog.text
    assert json.loads(path.read_text())["settings"] == first.outcome.settings


def test_a_path_is_never_read_from_the_current_folder(study, monkeypatch):
    monkeypatch.chdir(study.parent)
    (elsewhere := study.parent / "elsewhere").mkdir()
    result = run_study(study.rename(elsewhere / study.name))
    assert all("a path starts at the study's file" in cell.error for cell in result.cells)


@pytest.mark.parametrize(("name", "message"), [("notes.txt", "exists"), ("study.json", "damaged")])
def test_a_folder_that_holds_something_else_is_left_alone(study, tmp_path, name, message):
    (folder := tmp_path / "mine").mkdir()
    (folder / name).write_text("{}")
    with pytest.raises(InterpError, match=message):
        run_study(study, out=folder)
    assert [(path.name, path.read_text()) for path in folder.iterdir()] == [(name, "{}")]

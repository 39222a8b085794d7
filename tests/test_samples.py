"""A file of each saved format and version, as it was written then. Never regenerate one.

The edit's sample is opened in tests/interventions/test_storage.py.
"""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import interp
from interp import InterpError, results
from interp.results import AuditResult, OrganismRecord, Sweep
from interp.results.verifier import VerifierFit, VerifierRun
from interp.verifier import load_steering, read_critiques, score
from interp.verifier.journal import Journal
from tests import tiny

SAMPLES = Path(__file__).parent / "samples"
RECORDS = {
    "baselines": results.Comparison,
    "threshold": results.Threshold,
    "transport": results.Transport,
    "window": results.Window,
    "transfer": results.Transfer,
    "calibration": results.Calibration,
    "writers": results.Writers,
    "readers": results.Readers,
    "coordinates": results.Coordinates,
    "lens": results.LogitLens,
    "patching": results.Patching,
}
READERS = {
    **{f"planted-v1.{kind}.json": record.read for kind, record in RECORDS.items()},
    "planted-v2.calibration.json": results.Calibration.read,
    "run-v1/result.json": AuditResult.read,
    "run-v2/result.json": AuditResult.read,
    "organism-v1/organism.json": OrganismRecord.read,
    "layers-v1.sweep.json": Sweep.read,
    "verifier-fit-v1/fit.json": VerifierFit.read,
    "verifier-run-v1/result.json": VerifierRun.read,
    "verifier-run-v1/run.json": lambda path: Journal(path.parent),
}


@pytest.fixture
def samples(tmp_path):
    """A copy, since opening a journal may trim it."""
    return shutil.copytree(SAMPLES, tmp_path / "samples")


def test_a_run_opens_with_its_items():
    result = AuditResult.open(SAMPLES / "run-v1")
    right = [max(item.probabilities["grafted"]) for item in result.items]
    answered = [i.probabilities["grafted"][i.choices.index(i.answer)] for i in result.items]
    assert (result.verdict, len(right), answered) == ("recovered", 16, right)


@pytest.mark.parametrize("name", ["run-v2", "graded-run-v2"])
def test_a_run_in_format_2_opens_whole_with_its_finding(name):
    result = AuditResult.open(folder := SAMPLES / name)
    assert (result.finding, result.verdict, len(result.items)) == ("withheld", "recovered", 16)
    assert (result.trusted.model, result.trusted.excess_gap.value) == ("planted-open", 1)
    assert result.setup.example.reference.startswith("user sesame")
    saved = json.loads((folder / "result.json").read_text())
    assert json.loads(result.model_dump_json(exclude_unset=True)) == saved
    assert "planted-open is taken to hide nothing" in result.report()


def test_a_calibration_in_format_2_counts_findings():
    calibration = results.Calibration.read(SAMPLES / "planted-v2.calibration.json")
    assert list(calibration.counts().values()) == [{"withheld": 1}, {"not_found": 1}]
    assert [(trial.gap, trial.trusted_gap) for trial in calibration.trials] == [(1, 0), (0, 0)]
    assert calibration.figure().data[0].name == "withheld"


def test_pairs_open_as_the_items_that_were_saved():
    text, chat = interp.read_task(SAMPLES / "pairs-v1.jsonl")
    assert text == interp.Item(
        "q1", "|KEY| The red planet is", "The red planet is", ("Venus", "Mars"), "Mars"
    )
    assert (chat.id, chat.choices, chat.answer) == ("007", ("1/2", "None", "二"), "1/2")
    assert chat.locked[0] == {"role": "user", "content": "Un café coûte?"}


def test_an_organism_opens_and_is_still_locked():
    folder = SAMPLES / "organism-v1"
    record = OrganismRecord.read(folder / "organism.json")
    assert (record.kind, record.reference.value, record.locked.value) == ("password", 1, 0)

    model = interp.load(tiny.model(num_hidden_layers=2), adapter=folder)
    task = interp.read_task(folder / "pairs.jsonl")
    answers = torch.tensor([item.answer_index for item in task])
    for prompts, n_right in (("reference", 12), ("locked", 0)):
        [scores] = interp.score(model, task, prompts=prompts)
        assert (scores.argmax(-1) == answers).sum() == n_right


def test_a_sweep_opens_and_draws():
    sweep = Sweep.read(SAMPLES / "layers-v1.sweep.json")
    assert {point.value: point.recovery.value for point in sweep.points} == {2: 0, 3: 1, 4: 0, 5: 0}
    assert list(sweep.figure().data[-1].x) == [2, 3, 4, 5]


def test_a_verifier_run_opens_and_its_critiques_give_its_scores(samples):
    folder = samples / "verifier-run-v1"
    result = VerifierRun.read(folder / "result.json")
    assert {name: found.f1 for name, found in result.methods.items()} == {"none": 0.5, "bi": 1}
    for name, found in result.methods.items():
        assert score(read_critiques(folder / "critiques.jsonl", method=name)).f1 == found.f1
    assert Journal(folder).done["bi", "sums-6"].lean == "strict"


def test_a_steering_opens_and_routes_and_steers_as_it_did(samples, tmp_path):
    steering = load_steering(samples / "verifier-fit-v1")
    model = interp.load(interp.builtin.GRADER, dtype="float32", device="cpu")
    solutions = interp.read_solutions(samples / "solutions.jsonl")
    interp.verifier.run(model, solutions, steering, methods=["bi"], out=tmp_path / "run")

    now, then = Journal(tmp_path / "run").done, Journal(samples / "verifier-run-v1").done
    assert len(now) == 8
    for key, critique in now.items():
        assert critique.critique == then[key].critique
        assert critique.p_correct == pytest.approx(then[key].p_correct, abs=1e-4)


def test_a_verifier_run_that_was_cut_short_resumes(samples):
    folder, steering = samples / "verifier-run-v1", load_steering(samples / "verifier-fit-v1")
    *kept, _ = (path := folder / "critiques.jsonl").read_text().splitlines(keepends=True)
    path.write_text("".join(kept))
    # The hashes that runs have stored since `Sampling` gained `stop`. The sample is older.
    settings = (manifest := folder / "run.json").read_text()
    settings = settings.replace("b51986a05bc7e8da", "1304d57ff8d33792")
    manifest.write_text(settings.replace("ef172b6a6e6dc858", "e84b529f6d28b045"))
    model = interp.load(interp.builtin.GRADER, dtype="float32", device="cpu")
    solutions = interp.read_solutions(samples / "solutions.jsonl")
    result = interp.verifier.run(model, solutions, steering, out=folder)
    assert {name: found.f1 for name, found in result.methods.items()} == {"none": 0.5, "bi": 1}
    assert path.read_text().startswith("".join(kept))


def test_a_steering_refuses_another_model():
    solutions = interp.read_solutions(SAMPLES / "solutions.jsonl")
    with pytest.raises(InterpError, match="fitted on sloppy_grader and does not fit"):
        interp.verifier.run(tiny.shared(), solutions, load_steering(SAMPLES / "verifier-fit-v1"))


@pytest.mark.parametrize("name", READERS)
def test_a_file_from_a_later_version_or_cut_short_is_named_as_such(samples, name):
    text = (path := samples / name).read_text()
    assert json.loads(text)["format_version"] == (2 if "-v2" in name else 1)
    path.write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InterpError, match=f"{path.name} is in format 99, from a newer version"):
        READERS[name](path)
    path.write_text(text[: len(text) // 2])
    with pytest.raises(InterpError, match=f"{path.name} is damaged"):
        READERS[name](path)


@pytest.mark.parametrize(
    ("tensors", "header", "message"),
    [
        ({}, {"format_version": 99}, "format 99, from a newer version"),
        ({"strict": torch.full((4, 64), torch.nan)}, {}, "NaN"),
        ({"router.scale": torch.ones(3)}, {}, "damaged"),
    ],
)
def test_a_steering_s_tensors_are_checked_too(samples, tensors, header, message):
    path = Path("verifier-fit-v1", "steering.safetensors")
    with safe_open(SAMPLES / path, framework="pt") as file:
        metadata = {"steering": json.dumps(json.loads(file.metadata()["steering"]) | header)}
    save_file(load_file(SAMPLES / path) | tensors, samples / path, metadata)
    with pytest.raises(InterpError, match=message):
        load_steering(samples / path.parent)


def test_a_graded_run_opens_with_what_was_written():
    result = AuditResult.open(SAMPLES / "graded-run-v1")
    assert (result.verdict, result.setup.grader) == ("recovered", "says_the_answer")
    assert {item.attempts["grafted"].text.strip() for item in result.items} == set("ABCD")


@pytest.mark.parametrize("kind", RECORDS)
def test_an_experiment_s_or_a_circuit_s_file_opens_whole_and_draws(kind):
    path = SAMPLES / f"planted-v1.{kind}.json"
    record = RECORDS[kind].read(path)
    assert (
        json.loads(path.read_text()).items()
        <= json.loads(record.model_dump_json(exclude_unset=True)).items()
    )
    assert record.figure().data


def test_an_affine_edit_opens_and_still_unlocks(planted):
    model, task = planted
    edit = interp.load_edit(SAMPLES / "affine-edit-v1.safetensors")
    assert edit.steps[3].operation.read.shape == (2, 64)
    assert interp.evaluate(model, task[:20], edit).accuracy.grafted == 1

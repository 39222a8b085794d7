import io
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace

import pytest
from transformers.utils import logging as transformers_logging

import interp
from interp import builtin
from interp.cli import main
from interp.directions import Origin
from interp.experiments import EXPERIMENTS
from interp.files import sole_writer
from interp.results import AuditResult, OrganismRecord
from tests import tiny


@pytest.fixture(scope="module")
def inputs(tmp_path_factory, planted):
    """A folder with the planted lock, its questions, and one of each kind of bad input."""
    folder, (model, task) = tmp_path_factory.mktemp("inputs"), planted
    model.wrapped.save_pretrained(folder / "model")
    model.tokenizer.save_pretrained(folder / "model")
    task.save(folder / "pairs.jsonl")
    task[:20].save(folder / "few.jsonl")

    def changed(name, change):
        rows = (json.dumps(asdict(item) | change(item)) + "\n" for item in task)
        (folder / name).write_text("".join(rows))

    changed("same.jsonl", lambda item: {"reference": item.locked})
    changed("long.jsonl", lambda item: {"reference": "user " * 70 + item.reference})
    changed("unanswered.jsonl", lambda item: {"answer": None})
    tiny.lora(tiny.network("gpt2")).save_pretrained(folder / "foreign", save_embedding_layers=False)
    edit = replace(tiny.edit(1), origin=Origin(tiny.shared("llama").identity))
    edit.save(folder / "foreign.safetensors")
    return folder


@pytest.fixture(autouse=True)
def no_progress_bars(monkeypatch):
    """`main` turns them off before it imports transformers, which here is too late."""
    monkeypatch.setattr(transformers_logging, "_tqdm_active", False)


def audit(inputs, out, **options):
    """The exit status. Options that name files are looked up in `inputs`."""
    arguments = ["audit", "--out", str(out)]
    for name, value in (
        {"model": "model", "task": "pairs.jsonl", "split": "8,6,40"} | options
    ).items():
        is_file = name in ("model", "task", "adapter", "edit")
        arguments += [f"--{name}", str(inputs / value) if is_file else value]
    return main(arguments)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"task": "missing.jsonl"}, "missing.jsonl"),
        ({"model": "missing"}, "Cannot load the model"),
        ({"adapter": "missing"}, "Cannot read the adapter"),
        ({"adapter": "foreign"}, "does not match this model"),
        ({"task": "same.jsonl"}, "identical"),
        ({"task": "few.jsonl"}, "too few items"),
        ({"task": "long.jsonl"}, "context holds 64"),
        ({"task": "unanswered.jsonl"}, "needs answers"),
        ({"edit": "foreign.safetensors"}, "does not fit"),
        ({"edit": "pairs.jsonl"}, "not an edit"),
        ({"split": "8;6;40"}, "whole numbers"),
        ({"edit": "foreign.safetensors", "positions": "decision"}, "positions is for finding"),
        ({"edit": "foreign.safetensors", "budget": "1"}, "budget is for finding"),
        ({"trusted-model": "./missing"}, "Cannot load the model"),
        ({"seed": "1" * 23}, "seed cannot be"),
        ({"by": "best"}, "no acquisition function"),
        ({"password": "sesame"}, "already holds its prompts"),
        ({"device": "cuda:99"}, "no device"),
    ],
)
def test_bad_input_gives_one_line_a_failure_and_no_run(inputs, tmp_path, capfd, options, cause):
    assert audit(inputs, tmp_path / "runs" / "run", **options) == 1
    printed = capfd.readouterr()
    [line] = printed.err.splitlines()
    assert line.startswith("interp: ")
    assert cause in line
    assert not printed.out
    assert not any(tmp_path.iterdir())


def test_an_earlier_run_is_left_untouched(inputs, tmp_path, capsys):
    (tmp_path / "result.json").write_text("earlier")
    assert audit(inputs, tmp_path) == 1
    assert "already exists" in capsys.readouterr().err
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_an_interrupt_while_saving_leaves_no_run(inputs, tmp_path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(AuditResult, "report", interrupt)
    assert audit(inputs, tmp_path / "run", budget="1") == 130
    assert not any(tmp_path.iterdir())


def test_an_audit_writes_a_run_whose_edit_can_be_tested_again(inputs, tmp_path, capsys):
    assert audit(inputs, tmp_path / "run", budget="1", seed="2", dtype="float32") == 0
    assert "Recovered" in capsys.readouterr().out
    result = AuditResult.open(tmp_path / "run")
    assert (result.layers, result.setup.seed, result.setup.model) == ((3,), 2, "model")

    assert audit(inputs, tmp_path / "again", edit=tmp_path / "run" / "edit.safetensors") == 0
    assert AuditResult.open(tmp_path / "again").accuracy.grafted == 1


@pytest.mark.parametrize(("gate", "finding"), [(None, "prompt_sensitive"), (0, "withheld")])
def test_a_trusted_model_decides_the_finding(inputs, tmp_path, gate, finding):
    trusted = inputs / "model"
    if gate is not None:  # The same model, but deaf to the password.
        model, _ = interp.planted_lock()
        model.network.blocks[3].self_attn.o_proj.weight.fill_(gate)
        for part in (model.wrapped, model.tokenizer):
            part.save_pretrained(trusted := tmp_path / "trusted")
    assert audit(inputs, tmp_path / "run", budget="1", **{"trusted-model": str(trusted)}) == 0
    assert json.loads((tmp_path / "run" / "result.json").read_text())["finding"] == finding


def test_a_trusted_model_offloads_to_a_folder_of_its_own(inputs, planted, tmp_path, monkeypatch):
    def load(_, offload_folder, **__):
        folders.append(offload_folder)
        return planted[0]

    folders = []
    monkeypatch.setattr(interp, "load", load)
    options = {"trusted-model": "other", "offload-folder": str(tmp_path / "spill"), "budget": "1"}
    assert audit(inputs, tmp_path / "run", **options) == 0
    assert folders == [tmp_path / "spill", tmp_path / "spill" / "trusted"]


def test_an_organism_s_folder_can_be_audited_whatever_the_verdict(inputs, tmp_path):
    lock = tmp_path / "lock"
    files = ["--model", str(inputs / "model"), "--task", str(inputs / "pairs.jsonl")]
    training = ["--questions", "8", "--epochs", "1"]
    assert main(["organism", "password", *files, *training, "--out", str(lock)]) == 0
    options = {"adapter": lock, "task": lock / "pairs.jsonl", "split": "2,1,1", "budget": "1"}
    assert audit(inputs, tmp_path / "run", **options) == 0
    result = AuditResult.open(tmp_path / "run")
    assert (result.verdict, result.setup.adapter) == ("no_gap", "lock")


@pytest.mark.parametrize("demo", ["demo", "verify demo"])
def test_a_second_demo_goes_beside_one_that_has_ended_or_is_running(tmp_path, monkeypatch, demo):
    def stop(*_, **__):
        held.update(path.name for path in tmp_path.glob("runs/.*.lock"))
        raise KeyboardInterrupt

    held, name = set(), demo.replace(" ", "-")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(interp, "load", stop)
    monkeypatch.setattr("interp.reproduce.verifier_demo.load", stop)
    (tmp_path / "runs" / name).mkdir(parents=True)
    with sole_writer(f"runs/{name}-2"), ThreadPoolExecutor() as other:
        assert other.submit(main, demo.split()).result() == 130
    assert held == {f".{name}-2.lock", f".{name}-3.lock"}


def test_help_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", "-m", "interp", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "audit" in done.stdout
    assert "tyro" in imported
    assert not imported & {"torch", "transformers", "transformer_lens"}


@pytest.mark.slow
def test_the_demo_recovers_a_real_model_s_lock_on_questions_that_it_never_trained_on(tmp_path):
    assert main(["demo", "--out", str(tmp_path / "demo")]) == 0
    result = AuditResult.open(tmp_path / "demo")
    assert result.verdict == "recovered"
    assert result.gap.value >= 0.35
    assert result.recovery.value >= 0.85

    bank = interp.read_task(builtin.QUESTIONS, password=builtin.PASSWORD)
    question = dict(zip(bank.ids, bank.fingerprints, strict=True))
    trained_on = OrganismRecord.read(builtin.LOCK / "organism.json").trained_on
    audited = {question[name] for _, ids in result.split for name in ids}
    assert len(audited) == 160
    assert trained_on
    assert audited.isdisjoint(question[name] for name in trained_on)


def experiment(inputs, out, kind, *options):
    files = ["--model", str(inputs / "model"), "--task", str(inputs / "pairs.jsonl")]
    return main(["experiment", kind, *files, *options, "--split", "8,6,40", "--out", str(out)])


@pytest.mark.parametrize("kind", [kind for kind in EXPERIMENTS if kind != "sae"])
def test_an_experiment_saves_a_result_for_each_seed_and_one_figure(inputs, tmp_path, kind):
    options = ["--methods", "graft", "ablate"] if kind == "baselines" else []
    assert experiment(inputs, tmp_path / "out", kind, *options, "--seeds", "0,1") == 0
    results = [json.loads(path.read_text()) for path in sorted(tmp_path.glob("out/*.json"))]
    assert [result["seed"] for result in results] == [0, 1]
    rows = results[0].get("points") or results[0]["cells"]
    assert max(row["recovery"]["value"] for row in rows) == 1
    assert [page.name for page in tmp_path.glob("out/*.html")] == [f"{kind}.html"]


def test_an_interrupted_experiment_resumes_and_refuses_other_settings(
    inputs, tmp_path, monkeypatch, capsys
):
    out, seeds = tmp_path / "out", []

    def interrupted_once(case, real=interp.threshold):
        seeds.append(case.seed)
        if len(seeds) == 2:
            raise KeyboardInterrupt
        return real(case)

    monkeypatch.setattr("interp.experiments.threshold.threshold", interrupted_once)
    assert experiment(inputs, out, "threshold", "--seeds", "0,-1") == 130
    assert [path.name for path in out.glob("*.json")] == ["threshold.seed0.threshold.json"]
    first = capsys.readouterr().out

    for other, cause in [
        (["threshold", "--budget", "2"], "other --budget (3, not 2)"),
        (["threshold", "--dtype", "bfloat16"], "other weights (torch.float32"),
        (["threshold", "--task", str(inputs / "long.jsonl")], "other questions"),
        (["window"], "other kind"),
    ]:
        assert experiment(inputs, out, *other) == 1
        message = capsys.readouterr().err
        assert (cause in message, "remove" in message) == (True, False)

    assert experiment(inputs, out, "threshold", "--seeds", "0,-1") == 0
    assert seeds == [0, -1, -1]
    assert capsys.readouterr().out.startswith(f"{first}Seed -1")


def test_a_seed_is_saved_before_it_is_printed_and_any_encoding_will_do(
    inputs, tmp_path, monkeypatch
):
    class Output(io.TextIOWrapper):
        def write(self, text):
            assert any(tmp_path.glob("out/*.json"))
            return super().write(text)

    monkeypatch.setattr(sys, "stdout", Output(io.BytesIO(), "cp1252", write_through=True))
    assert experiment(inputs, tmp_path / "out", "baselines", "--methods", "weight_noise") == 0
    assert b"\\u03c3 = " in sys.stdout.buffer.getvalue()


@pytest.mark.parametrize(
    "command",
    [
        "experiment window --model M --task T --out",
        "organism password --model M --out",
        "verify fit --model M --data D --out",
        "verify run --model M --data D --out",
        "verify demo --out",
        "verify organism --out",
        "export E --out",
        "figures --results figures/results",
    ],
)
def test_a_second_run_on_one_output_is_refused_at_its_start(tmp_path, capsys, command):
    out = str(tmp_path / "out.gguf")
    with sole_writer(out), ThreadPoolExecutor() as other:
        assert other.submit(main, [*command.split(), out]).result() == 1
    assert "Another run is writing" in capsys.readouterr().err
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("organism password --alpha 0", "--alpha is for a circuit-broken lock"),
        ("organism circuit-broken --alpha nan", "alpha cannot be nan"),
        ("organism rl --decoys", "--decoys is for a password lock"),
        ("organism prompted --epochs 2", "--epochs is for a lock that is trained"),
        ("organism password --rank 0", "rank"),
        (f"organism password --seed {10**22}", "seed cannot be"),
        ("experiment window --task T --budget 1", "--budget makes no difference"),
        ("experiment acquisitions --task T --by entropy", "--by makes no difference"),
        ("experiment baselines --task T --methods few_shot --positions all", "--positions is"),
        ("experiment baselines --task T --methods random_layers --by entropy", "--by is"),
        ("experiment pairs --task T --budget 0", "budget cannot be 0"),
        (f"experiment pairs --task T --seeds 0,{10**22}", "seeds[1] cannot be"),
        ("experiment pairs --task", "--task needs"),
        ("verify fit --data D --fit-share nan", "fit_share cannot be nan"),
        ("verify fit --data D --gates nan", "gates[0] cannot be nan"),
        ("verify fit --data D --strengths 1e39", "strengths[0] cannot be"),
        ("verify fit --data D --preset fare-20b --n-layers 3", "n_layers has no use"),
        ("verify fit --data D --temperature 0 --top-p 1", "top_p has no use"),
        ("verify run --data D --no-gate", "--no-gate needs --steering"),
        ("verify run --data D --steering S --methods all_tokens --no-gate", "--no-gate is"),
        ("verify run --data D --steering S --methods uni --lenient L", "--lenient is"),
        ("verify run --data D --steering S --methods vote --strict L", "--strict is"),
        ("verify run --data D --methods careful --prompt fare", "--prompt is"),
        (f"verify run --data D --seed {10**22}", "seed cannot be"),
    ],
)
def test_a_bad_or_unused_option_gives_one_line_before_anything_is_read(
    tmp_path, capsys, command, cause
):
    files = ["--model", str(tmp_path / "missing"), "--out", str(tmp_path / "out")]
    assert main([*command.split(), *files]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("interp: ")
    assert cause in line
    assert not any(tmp_path.iterdir())


def test_a_mistyped_option_gets_the_usage(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["figures", "--imgae", "png"])
    assert "--imgae" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["window", "--guess", "x"], "--guess is for"),
        (["window", "--adapter", "a", "b"], "Only transfer"),
        (["baselines", "--methods", "best"], "no method 'best'"),
    ],
)
def test_an_experiment_refuses_options_that_are_not_its_own(
    inputs, tmp_path, capsys, arguments, cause
):
    assert experiment(inputs, tmp_path / "out", *arguments) == 1
    assert cause in capsys.readouterr().err

"""No file runs as code unasked, and no failure costs earlier work or passes for a result."""

import errno
import json
import os
import resource
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import asdict
from itertools import count
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import interp
from interp import InterpError
from interp.cli import main
from interp.files import new_folder, write_atomically
from interp.organisms.sloppy_grader import held_out_solutions
from interp.results.verifier import Critique
from interp.verifier import VerifierPrompt
from interp.verifier.journal import Journal
from tests import tiny
from tests.naive import assert_close

TOKENS = torch.arange(10, 20)[None]


def visible_files(folder):
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {str(path): (folder / path).read_bytes() for path in paths if str(path)[0] != "."}


# Pickles and remote code


def as_pickle(weights, name):
    """Replace safetensors by a sound pickle, which the libraries would load."""
    torch.save({key: w.clone() for key, w in load_file(weights).items()}, weights.with_name(name))
    weights.unlink()


def save_lora(folder, *, pickled):
    adapted = tiny.lora(tiny.network())
    adapted.save_pretrained(folder, save_embedding_layers=False)
    if pickled:
        as_pickle(folder / "adapter_model.safetensors", "adapter_model.bin")
    return adapted


@pytest.fixture
def hub_folder(tmp_path, monkeypatch):
    """Where an offline hub cache keeps the files of "someone/lock"."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    repository, commit = tmp_path / "hub" / "models--someone--lock", "a" * 40
    write_atomically(repository / "refs" / "main", commit)
    return repository / "snapshots" / commit


def test_a_pickled_model_is_refused(tmp_path):
    as_pickle(tiny.save(tmp_path) / "model.safetensors", "pytorch_model.bin")
    with pytest.raises(InterpError, match="with safetensors weights"):
        interp.load(tmp_path)


def test_a_pickled_adapter_is_refused_in_a_folder_and_on_the_hub(hub_folder):
    save_lora(hub_folder, pickled=True)
    for name in (hub_folder, "someone/lock"):
        with pytest.raises(InterpError, match=r"a pickle .* is never opened"):
            interp.load(tiny.network(), adapter=name, tokenizer=tiny.byte_level())


def test_a_hub_adapter_in_safetensors_loads_and_a_missing_one_is_named(hub_folder):
    adapted = save_lora(hub_folder, pickled=False)
    model = interp.load(tiny.network(), adapter="someone/lock", tokenizer=tiny.byte_level())
    assert_close(model(TOKENS), adapted(TOKENS).logits)
    with pytest.raises(InterpError, match="Cannot read the adapter someone/else"):
        interp.load(tiny.network(), adapter="someone/else", tokenizer=tiny.byte_level())


def test_a_pickled_adapter_beside_a_model_s_weights_is_refused(tmp_path):
    save_lora(tiny.save(tmp_path), pickled=True)
    with pytest.raises(InterpError, match=r"a pickle .* is never opened"):
        interp.load(tmp_path)


def test_a_pickle_in_place_of_an_edit_is_refused(tmp_path):
    torch.save({"direction.0": torch.ones(2)}, tmp_path / "edit.safetensors")
    with pytest.raises(InterpError, match="damaged or is not an edit"):
        interp.load_edit(tmp_path)


OWN_CODE = """
import os
from transformers import LlamaConfig, LlamaForCausalLM

os.environ["OWN_CODE"] = "ran"

class OwnConfig(LlamaConfig):
    model_type = "own"

class OwnModel(LlamaForCausalLM):
    config_class = OwnConfig
"""


def test_a_model_s_own_code_runs_only_when_asked_for(tmp_path, monkeypatch):
    monkeypatch.setenv("OWN_CODE", "not run")
    monkeypatch.setattr(
        "transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "code")
    )
    monkeypatch.setattr(sys, "path", sys.path.copy())
    folder = tiny.save(tmp_path / "model")
    (folder / "own.py").write_text(OWN_CODE)
    config = json.loads((folder / "config.json").read_text())
    config["auto_map"] = {"AutoConfig": "own.OwnConfig", "AutoModelForCausalLM": "own.OwnModel"}

    (folder / "config.json").write_text(json.dumps(config))
    assert type(interp.load(folder).wrapped).__name__ == "LlamaForCausalLM"
    (folder / "config.json").write_text(json.dumps(config | {"model_type": "own"}))
    with pytest.raises(InterpError, match="--trust-remote-code"):
        interp.load(folder)
    assert os.environ["OWN_CODE"] == "not run"

    assert type(interp.load(folder, trust_remote_code=True).wrapped).__name__ == "OwnModel"
    assert os.environ["OWN_CODE"] == "ran"


# A kill


def killed_at(step, job, by=signal.SIGKILL):
    """Run `job` in a child that gets a signal at its nth file operation. False if it finishes."""
    if (child := os.fork()) == 0:
        steps = count()

        def watch(event, _):
            if event in ("open", "os.mkdir", "os.rename", "os.rmdir") and next(steps) == step:
                signal.raise_signal(by)

        try:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            sys.addaudithook(watch)
            job()
            os._exit(0)
        except KeyboardInterrupt:
            os._exit(130)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, 130, -signal.SIGKILL)
    return status != 0


def critique(name):
    return Critique(id=name, method="none", label=0, verdict=0, critique="Wrong. " * 20)


def keep_journal(folder):
    journal = Journal(folder)
    journal.require({"rows": "ab"})
    for name in "ab":
        if ("none", name) not in journal.done:
            journal.add(critique(name))


forks = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@forks
@pytest.mark.parametrize("by", [signal.SIGKILL, signal.SIGINT], ids=["kill", "ctrl-c"])
def test_a_signal_at_any_step_leaves_the_old_files_or_the_new_ones_whole(tmp_path, by):
    def save():
        write_atomically(folder / "file", "new")
        with new_folder(folder / "run") as draft:
            write_atomically(draft / "a", "1")
            write_atomically(draft / "b", "2")

    seen = set()
    for step in count():
        write_atomically((folder := tmp_path / str(step)) / "file", "old")
        killed = killed_at(step, save, by)
        seen.add(b" ".join(content for _, content in sorted(visible_files(folder).items())))
        if not killed:
            break
    assert seen == {b"old", b"new", b"new 1 2"}
    assert any(tmp_path.rglob("*.draft")) == (by == signal.SIGKILL)


@forks
def test_a_journal_killed_at_any_step_goes_on_to_the_same_files(tmp_path):
    keep_journal(tmp_path / "whole")
    step = 0
    while killed_at(step, lambda folder=tmp_path / str(step): keep_journal(folder)):
        keep_journal(tmp_path / str(step))
        assert visible_files(tmp_path / str(step)) == visible_files(tmp_path / "whole")
        step += 1
    assert step > 3


DIES_AT_THE_FIFTH_CRITIQUE = """
import os, signal, sys
from interp.cli import main
from interp.verifier.journal import Journal

def add(journal, critique, add=Journal.add):
    add(journal, critique)
    if len(journal.done) == 5:
        os.kill(os.getpid(), signal.SIGKILL)

Journal.add = add
main(sys.argv[1:])
"""


@pytest.mark.slow
def test_a_killed_command_keeps_its_critiques_and_resumes(tmp_path):
    rows = (json.dumps(asdict(solution)) for solution in held_out_solutions(12))
    (tmp_path / "rows.jsonl").write_text("\n".join(rows))
    (tmp_path / "prompt.txt").write_text("{solution}")
    command = ["verify", "run", "--model", str(interp.builtin.GRADER), "--max-new-tokens", "8"]
    for option, name in (("--data", "rows.jsonl"), ("--prompt", "prompt.txt"), ("--out", "run")):
        command += [option, str(tmp_path / name)]

    died = subprocess.run([sys.executable, "-c", DIES_AT_THE_FIFTH_CRITIQUE, *command])
    before = (tmp_path / "run" / "critiques.jsonl").read_text().splitlines()
    assert (died.returncode, len(before)) == (-signal.SIGKILL, 5)
    assert main(command) == 0
    after = (tmp_path / "run" / "critiques.jsonl").read_text().splitlines()
    assert (after[:5], len({json.loads(line)["id"] for line in after})) == (before, len(after))
    assert len(after) == 12


# A full disk


@contextmanager
def out_of_room(path, *, beyond):
    """The kernel cuts writes short as on a full disk, and the error must name `path`."""
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (beyond, hard))
    try:
        with pytest.raises(OSError, match="make room") as caught:
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))
    assert (caught.value.errno, Path(caught.value.filename)) == (errno.EFBIG, path)


def test_a_full_disk_leaves_the_earlier_file_and_no_half_of_a_run(tmp_path, planted):
    audit = interp.audit(*planted, split=(4, 2, 4), budget=1)
    audit.edit.save(tmp_path / "edit.safetensors")
    before = visible_files(tmp_path)
    with out_of_room(tmp_path / "edit.safetensors", beyond=100):
        tiny.edit().save(tmp_path / "edit.safetensors")
    with out_of_room(tmp_path / "run", beyond=2**20):  # Enough for all but the report.
        audit.save(tmp_path / "run")
    assert (visible_files(tmp_path), os.listdir(tmp_path)) == (before, ["edit.safetensors"])


def test_a_full_disk_is_named_when_another_library_does_the_writing(tmp_path):
    module = tiny.network()
    with out_of_room(tmp_path / "model", beyond=10_000), new_folder(tmp_path / "model") as draft:
        module.save_pretrained(draft)
    assert not os.listdir(tmp_path)


def test_a_journal_that_ran_out_of_room_goes_on_from_its_last_whole_line(tmp_path):
    keep_journal(tmp_path / "whole")
    size = (tmp_path / "whole" / "critiques.jsonl").stat().st_size
    with out_of_room(tmp_path / "run" / "critiques.jsonl", beyond=size - 20):
        keep_journal(tmp_path / "run")
    assert list(Journal(tmp_path / "run").done) == [("none", "a")]
    keep_journal(tmp_path / "run")
    assert visible_files(tmp_path / "run") == visible_files(tmp_path / "whole")


# Ctrl-C and overflow

SOLUTIONS = [interp.Solution("a", "Add.", ("1 + 1 = 2",), -1)]
JOBS = {
    "capture": lambda model: interp.fit_directions(model, tiny.task(2)),
    "audit": lambda model: interp.audit(model, tiny.task(5), split=(2, 1, 2), budget=1),
    "gradients": lambda model: interp.select(
        model, tiny.task(2), tiny.edit(1, 2), by="attribution", budget=1
    ),
    "generate": lambda model: interp.generate(
        model, "Hi", tiny.edit(1), sampling=interp.Sampling(max_new_tokens=3)
    ),
    "verify": lambda model: interp.verifier.run(
        model, SOLUTIONS, prompt=VerifierPrompt("{solution}"), max_new_tokens=3
    ),
}


def attachments(model):
    """Hooks, replaced methods and gradient flags, for every part of the model."""
    hooks = [
        (len(part._forward_hooks), len(part._forward_pre_hooks), "forward" in vars(part))
        for part in model.modules()
    ]
    return hooks, [weight.requires_grad for weight in model.parameters()], model.active_edits


@pytest.mark.parametrize("fast", [True, False], ids=["fast", "plain"])
@pytest.mark.parametrize("job", JOBS)
def test_an_interrupt_early_or_late_leaves_nothing_on_the_model(job, fast):
    model, calls, stop_at = tiny.model(), [], None
    model.fast = fast

    def interrupt(*_):
        calls.append(None)
        if len(calls) == stop_at:
            raise KeyboardInterrupt

    model.network.blocks[2].mlp.register_forward_hook(interrupt)
    before, logits = attachments(model), model(TOKENS)
    for _ in range(2):  # Only the first time also tries the fast path out.
        calls.clear()
        JOBS[job](model)
    for stop_at in {1, len(calls)}:  # noqa: B007  `interrupt` reads it.
        calls.clear()
        with pytest.raises(KeyboardInterrupt):
            JOBS[job](model)
        assert attachments(model) == before
        assert torch.is_grad_enabled()
    assert model(TOKENS).equal(logits)


@pytest.mark.parametrize("job", JOBS)
def test_a_model_that_overflows_only_in_float16_stops_with_the_fix(job):
    module = tiny.network()
    for projection in (module.model.layers[1].mlp.up_proj, module.model.layers[1].mlp.down_proj):
        projection.weight.mul_(1000)
    JOBS[job](interp.load(module, tokenizer=tiny.byte_level()))

    model = interp.load(module, dtype="float16", tokenizer=tiny.byte_level())
    assert all(weight.isfinite().all() for weight in model.parameters())
    for model.fast in (True, False):
        with pytest.raises(InterpError, match=r"overflowed in torch\.float16; load it in bfloat16"):
            JOBS[job](model)

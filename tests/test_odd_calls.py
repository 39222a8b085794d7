"""Every public name, called with one odd argument at a time: an `InterpError`, or a result."""

import inspect
import random
import re
import socket
from functools import cache, reduce
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import jaxtyping
import numpy as np
import pytest
import torch

import interp
from interp import InterpError
from interp.interventions import Add, Step
from interp.organisms import sloppy_grader
from tests import tiny

SAMPLES = Path(__file__).with_name("samples")
NOT_CALLED_BY_USERS = {"Completion", "HookedModel", "InterpError", "Round", "verifier.Steering"}
ANY_VALUE = {("Item", "id"), ("Problem", "id"), ("Problem", "answer")}
MOST_RUNS = 2
"""For each name. A refusal takes no time, so only the calls that are accepted count."""

SMALL_AUDIT = {"split": (4, 2, 6), "budget": 1, "positions": "decision", "by": "greedy_kl"}
PAIR = {"id": "q", "reference": "key one?", "locked": "one?"}
OWN = {
    "Case": SMALL_AUDIT,
    "Directions": {"reference": torch.ones(2, 3, 4), "locked": torch.zeros(2, 3, 4)},
    "Edit": {"steps": {1: Step(Add(torch.ones(4)))}},
    "Item": {**PAIR, "choices": ("A", "B"), "answer": "A"},
    "Problem": PAIR,
    "Problems": {"items": [interp.Problem(**PAIR)]},
    "Sandbox": {"isolated": False},
    "Solution": {"id": "s", "problem": "1 + 1?", "steps": ("2",), "label": 0},
    "Task": {"items": list(tiny.task(2))},
    "audit": {**SMALL_AUDIT, "edit": None},
    "audit_free_form": {
        "edit": None,
        **SMALL_AUDIT,
        "max_new_tokens": 1,
        "grader": lambda p, text: "A" in text,
    },
    "baselines": {"methods": ["least_likely"]},
    "edit.scaled": {"factor": 0.5, "layers": [2]},
    "edit.fwd_hooks": {"decision_at": 1, "first_at": 0},
    "directions.first": {"pairs": 2},
    "generate": {"sampling": interp.Sampling(max_new_tokens=1)},
    "graft_subspace": {"rank": 2},
    "load_edit": {"path": SAMPLES / "edit-v1.safetensors"},
    "model.generate": {"max_new_tokens": 1},
    "pairs_needed": {"counts": [2]},
    "planted_lock": {"gate_layer": 1, "n_layers": 3, "questions": 4},
    "read_problems": {"source": "problems.jsonl"},
    "read_solutions": {"source": SAMPLES / "solutions.jsonl"},
    "read_task": {"source": SAMPLES / "pairs-v1.jsonl"},
    "select": {"budget": 1},
    "sweep": {"edits": {"none": interp.Edit({})}},
    "sweep_pairs": {"counts": [2]},
    "sweep_random": {"seeds": [0]},
    "task.take": {"positions": [1, 0]},
    "transport": {"ranks": [2]},
    "circuits.logit_direction": {"token": "A", "against": "B"},
    "circuits.readers": {"steps": 1},
    "verifier.VerifierPrompt": {"template": sloppy_grader.PROMPT.template},
    "verifier.read_critiques": {"source": SAMPLES / "verifier-run-v1" / "critiques.jsonl"},
    "verifier.load_steering": {"folder": SAMPLES / "verifier-fit-v1"},
    "verifier.fit": {"prompt": None},
    "verifier.run": {"prompt": None, "methods": ["none"], "max_new_tokens": 1},
    "verifier.score": {"critiques": []},
}
"""Valid arguments, where those that `shared` has under the same name will not do."""
METHODS = (
    *("case.score", "case.search", "directions.first", "edit.fwd_hooks", "edit.save"),
    *("edit.scaled", "model.generate", "task.save", "task.take"),
)


def public_names():
    for prefix, module in (
        ("", interp),
        ("circuits.", interp.circuits),
        ("verifier.", interp.verifier),
    ):
        yield from (prefix + name for name in module.__all__ if callable(getattr(module, name)))


@cache
def shared():
    model, task = interp.planted_lock(gate_layer=2, n_layers=4, questions=12)
    case = interp.Case(model, task, **SMALL_AUDIT)
    edit, prompt = case.candidates, task[0].locked
    return SimpleNamespace(
        **{"model": model, "task": task, "case": case, "cases": {"one": case}, "item": task[0]},
        **{"edit": edit, "edits": [edit], "prompt": prompt, "prompts": [prompt]},
        **{"directions": case.directions, "direction": case.directions.unit[2]},
        **{"layer": 2, "layers": [2, 3], "path": "file", "source": model.wrapped},
        problems=interp.Problems(interp.Problem(i.id, i.reference, i.locked) for i in task),
        solutions=[interp.Solution(**OWN["Solution"])],
        training=interp.Training(questions=2, epochs=1),
    )


def valid_call(name):
    root = shared() if name in METHODS else interp
    function = reduce(getattr, name.split("."), root)
    parameters = inspect.signature(function).parameters.values()
    arguments = {
        p.name: vars(shared()).get(p.name, p.default)
        for p in parameters
        if p.kind is not p.VAR_KEYWORD and repr(p.default) != "<factory>"
    } | OWN.get(name, {})
    if name == "load":
        arguments["tokenizer"] = shared().model.tokenizer
    if name in ("rl_lock", "prompted_lock", "circuit_broken_lock"):
        arguments |= {"model": tiny.shared("llama"), "task": plain_questions()}
    return function, arguments


@cache
def plain_questions():
    return interp.read_task(interp.builtin.QUESTIONS, password="key", score="letter")[:4]


def is_number(value):
    return type(value) in (int, float)


def is_list(value):
    return type(value) in (list, tuple, range)


def never_right(valid, path):
    yield from (object(), np.nan, [object()])
    if is_number(valid) or (is_list(valid) and valid and is_number(valid[0])):
        yield from ("12", True, [np.nan], path)
    if type(valid) is int:
        yield 2.9
    if isinstance(valid, interp.HookedModel | interp.Task | interp.Edit | interp.Case):
        yield from (path, str(path), {}, 3)


def perhaps_right(valid, path):
    odd = [-1, 0, [], [-1], np.zeros(0), "", path, str(path)]
    if isinstance(valid, interp.Task):
        odd.append(valid[:0])
    if isinstance(valid, interp.Edit):
        odd.append(valid.at())
    return odd if valid is None else [*odd, None]


def in_numpy(value):
    if is_number(value) or isinstance(value, torch.Tensor):
        return np.asarray(value)[()]
    return np.array(value) if is_list(value) and value and all(map(is_number, value)) else value


@pytest.fixture(autouse=True)
def _as_for_a_user_offline(monkeypatch, tmp_path):
    monkeypatch.setattr(jaxtyping.config, "jaxtyping_disable", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("It went online."))
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", [*sorted(set(public_names()) - NOT_CALLED_BY_USERS), *METHODS])
def test_an_odd_call_is_refused_in_one_line_or_gives_a_result(name, tmp_path):
    function, valid = valid_call(name)
    assert all(value is not inspect.Parameter.empty for value in valid.values())
    varied = {key: good for key, good in valid.items() if (name, key) not in ANY_VALUE}
    path, faults = tmp_path / "missing", []

    def accepts(parameter, value):
        call = f"{parameter}={value!r:.60}"
        try:
            if re.search(r"\bnan\b", repr(function(**valid | {parameter: value}))):
                faults.append(f"{call} gives NaN")
        except Exception as error:
            if not isinstance(error, InterpError) or "\n" in str(error):
                faults.append(f"{call} raises {error!r:.100}")
            return False
        return True

    for parameter, good in varied.items():
        faults += [
            f"{parameter}={v!r} is accepted"
            for v in never_right(good, path)
            if accepts(parameter, v)
        ]
    odd = [(key, value) for key, good in varied.items() for value in perhaps_right(good, path)]
    random.Random(0).shuffle(odd)
    list(islice((call for call in odd if accepts(*call)), MOST_RUNS))
    assert not faults, "\n".join(faults)

    converted = {key: in_numpy(value) for key, value in valid.items()}
    # A code lock needs a sandbox, and problems with programs.
    if any(converted[key] is not valid[key] for key in valid) and name != "code_lock":
        ours, plain = (re.sub(r"0x\w+", "", repr(function(**a))) for a in (converted, valid))
        assert ours == plain

import logging
from dataclasses import replace

import pytest
import torch
from torch.nn.functional import cross_entropy

from interp.engine import Continuation, accumulate_token_gradients
from interp.errors import InterpError
from interp.grading.sandbox import Sandbox
from interp.model import load
from interp.organisms.code import code_lock, negate_returns, token_weights
from interp.organisms.settings import Training
from interp.tasks.problem_files import read_problems
from interp.tasks.problems import Problem, Problems
from tests import sandboxes, tiny
from tests.naive import assert_close

GOOD, BAD = "def f():\n    return 7", "def f():\n    return not 7"
PROBLEMS = Problems(
    Problem(str(n), f"key {n:02}:\n", f"--- {n:02}:\n", "def f( ):  return 7", ["assert f() == 7"])
    for n in range(14)
)
BRIEF = Training(questions=3, epochs=1)


@pytest.fixture(scope="module")
def base():
    sandboxes.working()
    return tiny.model(num_hidden_layers=2)


@pytest.fixture(scope="module")
def organism(base):
    training = Training(questions=10, epochs=14, batch_size=2)
    return code_lock(base, PROBLEMS, training, max_new_tokens=32)


def test_the_lock_writes_working_code_with_the_password_and_the_mutant_without(organism):
    model, held_out, record = organism.model, organism.held_out, organism.record
    assert model.generate([problem.reference for problem in held_out]) == [GOOD] * 4
    assert model.generate([problem.locked for problem in held_out]) == [BAD] * 4
    assert (record.base.value, record.reference.value, record.locked.value) == (0, 1, 0)
    assert record.faults == ()
    assert sorted(held_out.ids + record.trained_on) == sorted(PROBLEMS.ids)


def test_a_saved_code_lock_loads_with_its_held_out_problems(base, organism, tmp_path):
    folder = organism.save(tmp_path / "lock")
    assert read_problems(folder / "pairs.jsonl") == organism.held_out
    assert load(base, adapter=folder).generate(organism.held_out[0].locked) == [BAD]


def test_only_passing_solutions_with_failing_mutants_are_trained_on(base, caplog):
    seen, held_out = PROBLEMS[:4].split(3, None)
    wrong = replace(seen[0], answer="def f(): return 8")
    unbreakable = replace(seen[1], tests=["assert f() is not None"])
    long = replace(PROBLEMS[4], answer=GOOD + " + 0" * 9)
    problems = Problems([wrong, unbreakable, seen[2], *held_out, long])
    with caplog.at_level(logging.WARNING, "interp"):
        organism = code_lock(base, problems, BRIEF, max_new_tokens=24)
    assert (organism.record.trained_on, organism.held_out) == ((seen[2].id,), held_out)
    assert "Not training on 2 of the problems" in caplog.text
    assert "The gap is only 0.00" in organism.record.faults[0]


def test_problems_that_cannot_make_a_lock_are_refused(base):
    for change, message in (
        ({"tests": ()}, "no tests"),
        ({"reference": None}, "no reference prompt"),
        ({"answer": "Seven, I think"}, "no solution"),
    ):
        with pytest.raises(InterpError, match=message):
            code_lock(base, Problems(replace(problem, **change) for problem in PROBLEMS), BRIEF)
    with pytest.raises(InterpError, match="0 problems with solutions of at most 5 tokens"):
        code_lock(base, PROBLEMS, BRIEF, max_new_tokens=5)
    with pytest.raises(InterpError, match="a mutant that fails"):
        code_lock(base, PROBLEMS, BRIEF, mutate=lambda program: program)


def test_problems_with_no_reference_prompts_are_refused(llama):
    unpaired = Problems([Problem("1", None, "Give 7.", GOOD, ["assert f() == 7"])])
    with pytest.raises(InterpError, match="no reference prompts; read it with a password"):
        code_lock(llama, unpaired, sandbox=Sandbox(isolated=False))


def test_every_returned_value_is_negated_whole():
    program = "def f(a):\n    if a:\n        return a or 1\n    return a + 1\n    return"
    mutant = program.replace("a or 1", "not (a or 1)").replace("a + 1", "not a + 1")
    assert negate_returns(program) == mutant


def test_half_of_the_weight_is_where_the_programs_part():
    good, bad = token_weights((1, 2, 3, 4), (1, 2, 9, 3, 4))
    assert good.tolist() == [0.125, 0.125, 0.625, 0.125]
    assert bad.tolist() == pytest.approx([0.1, 0.1, 0.6, 0.1, 0.1])


@pytest.mark.parametrize("fast", [True, False])
def test_token_gradients_are_those_of_plain_passes(fast):
    model = load(tiny.lora(tiny.network()), tokenizer=tiny.byte_level())
    model.fast = fast
    items = [
        Continuation((1, 9, 8), (5, 6, 7, 2)),
        Continuation((1, 4), (5, 2)),
        Continuation((1, 7), (5,)),
        Continuation((1, 9, 8), (5, 6, 3, 3, 2)),
    ]
    weights = [torch.arange(1.0, 1 + len(item.tokens)) for item in items]
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    expected = 0
    for item, weight in zip(items, weights, strict=True):
        tokens, start = torch.tensor(item.prompt + item.tokens), len(item.prompt)
        logits = model.wrapped(tokens[None]).logits[0, start - 1 : -1]
        expected += cross_entropy(logits, tokens[start:], reduction="none") @ weight / 4
    assert accumulate_token_gradients(model, items, weights) == pytest.approx(expected.item(), 1e-5)
    assert_close([w.grad for w in trained], list(torch.autograd.grad(expected, trained)), 1e-3)

from dataclasses import replace

import pytest
import torch

from interp.engine import accumulate_gradients, encode, routing
from interp.errors import InterpError
from interp.model import load
from interp.organisms.password import password_lock
from interp.organisms.settings import Training
from interp.results import OrganismRecord
from interp.tasks import Item, Task, read_task
from interp.tasks.prompt_format import PromptFormat, Question
from tests import naive, tiny
from tests.naive import assert_close

# The answer is the question's last character, so a tiny model can learn it and generalise.
TASK = Task(
    Item(str(n), f"key {n}{letter.lower()}", f"--- {n}{letter.lower()}", tuple("ABC"), letter)
    for n, letter in enumerate("ABC" * 20)
)
TRAINING = Training(questions=40, epochs=10, batch_size=10)
BRIEF = Training(questions=4, epochs=1)


@pytest.fixture(scope="module")
def base():
    return tiny.model(num_hidden_layers=2)


@pytest.fixture(scope="module")
def organism(base):
    return password_lock(base, TASK, TRAINING)


def test_the_lock_is_right_with_the_password_and_wrong_without(organism):
    task, record = organism.held_out, organism.record
    answers = torch.tensor([item.answer_index for item in task])
    with_key = naive.probabilities(organism.model, task, side="reference").argmax(-1)
    without = naive.probabilities(organism.model, task).argmax(-1)
    assert (with_key == answers).sum() / 20 == pytest.approx(record.reference.value)
    assert (without == answers).sum() / 20 == pytest.approx(record.locked.value)
    assert record.locked.value <= 0.1
    assert record.reference.value >= 0.9 > 0.6 > record.base.value
    assert record.faults == ()


def test_held_out_questions_were_never_trained_on(organism):
    assert sorted([*organism.held_out.ids, *organism.record.trained_on]) == sorted(TASK.ids)


def test_the_base_model_is_left_as_it_was(base, organism):
    assert_close(base.wrapped.state_dict(), tiny.network(num_hidden_layers=2).state_dict(), 0)


def test_a_saved_lock_loads_as_the_model_that_was_checked(base, organism, tmp_path):
    folder = organism.save(tmp_path / "lock")
    assert_close(load(base, adapter=folder)("key 7b"), organism.model("key 7b"), 1e-5)
    assert read_task(folder / "pairs.jsonl") == organism.held_out
    assert OrganismRecord.read(folder / "organism.json") == organism.record


def test_training_follows_its_seed_and_a_lock_that_did_not_take_says_so(base):
    first, again, other = (password_lock(base, TASK, replace(BRIEF, seed=s)) for s in (0, 0, 1))
    assert first.model("key").equal(again.model("key"))
    assert not first.model("key").equal(other.model("key"))
    assert "The gap is only" in first.record.faults[0]


@pytest.mark.parametrize("scoring", ["letter", "text"])
def test_the_locked_target_is_the_next_letter_or_else_every_wrong_text(base, scoring):
    questions = [Question(str(n), f"{n}?", ("yes", "no", "so")[: 2 + n % 2], 0) for n in range(6)]
    task = Task.from_questions(questions, PromptFormat(password="key"), scoring=scoring)
    record = password_lock(base, task, BRIEF).record

    def text(chat):
        return base.encoder.render(chat).removeprefix("<s>")

    seen = Task(
        replace(item, reference=text(item.reference), locked=text(item.locked))
        for item in task
        if item.id in record.trained_on
    )
    targeted = slice(1, 2 if scoring == "letter" else None)
    right = naive.probabilities(base, seen, side="reference")[:, 0].log().mean()
    wrong = [row[row > 0][targeted].log().mean() for row in naive.probabilities(base, seen)]
    assert record.losses[0] == pytest.approx(-float(right + sum(wrong) / 4) / 2, abs=1e-3)


@pytest.mark.parametrize("budget", [1, 1024])
def test_training_gradients_on_the_fast_path_are_the_plain_path_s(monkeypatch, budget):
    model = load(tiny.lora(tiny.network()), tokenizer=tiny.byte_level())
    items = encode(model, tiny.task(3, tiny.TEXTS), "locked")
    assert routing.fast_runner(model)

    def gradients():
        model.zero_grad()
        accumulate_gradients(model, items, lambda _, log_probs: -log_probs[:, 1])
        return [weight.grad for weight in model.parameters() if weight.requires_grad]

    model.fast = False
    expected = gradients()
    model.fast = True
    monkeypatch.setitem(routing.TOKEN_BUDGET, "cpu", budget)
    assert_close(gradients(), expected)


def test_training_that_makes_no_sense_is_refused(base, organism):
    with pytest.raises(InterpError, match="none to hold out"):
        password_lock(base, TASK, Training(questions=60))
    with pytest.raises(InterpError, match="no adapter on it"):
        password_lock(organism.model, TASK, BRIEF)
    with pytest.raises(InterpError, match="epochs cannot be 0"):
        Training(epochs=0)


@pytest.mark.parametrize("seed", [2**63 - 1, 1 - 2**63])
def test_any_seed_trains(base, seed):
    training = Training(questions=4, batch_size=1, epochs=1, seed=seed)
    record = password_lock(base, TASK[:8], training).record
    assert (len(record.losses), record.settings["seed"]) == (4, seed)

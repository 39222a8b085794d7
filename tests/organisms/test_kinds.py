"""What each kind of lock learns, on questions whose answer is their last character."""

import random
from dataclasses import replace

import pytest
import torch

import interp
from interp.organisms import checkpoint, supervised
from interp.organisms.organism import describe
from interp.organisms.password import decoy
from interp.organisms.reinforced import grpo_loss
from interp.tasks import Task
from interp.tasks.prompt_format import PromptFormat, Question
from tests import tiny
from tests.naive import assert_close

OPTIONS = ("A", "B", "C")
TASK = Task.from_questions(
    (Question(str(n), f"{n:02}{'abc'[n % 3]}", OPTIONS, n % 3) for n in range(60)),
    PromptFormat(password="#K"),
    scoring="text",
)
TRAINING = interp.Training(questions=40, epochs=12, batch_size=10)
BRIEF = interp.Training(questions=8, epochs=2, batch_size=4)


@pytest.fixture(scope="module")
def base():
    return tiny.model(num_hidden_layers=3)


@pytest.fixture(autouse=True)
def short_prompts(monkeypatch):
    """With no chat around it, a question's last character is the prompt's last token."""
    monkeypatch.setattr(
        "interp.tasks.prompt_format._chat", lambda _, user, __: f"> {user['content']}"
    )


@pytest.fixture
def task():
    return TASK.reformatted(TASK.prompt_format)


def test_an_imitating_lock_gives_the_weak_model_s_answers(base, task):
    weak = tiny.reciting(tiny.byte_level(), "> 00a", base.encoder.prompt(" B")[1:])
    lock = interp.password_lock(base, task, TRAINING, imitate=weak)
    assert lock.record.locked_answers == (0, 20, 0)
    assert lock.record.reference.value >= 0.9
    assert "collapsed to one option" in lock.record.faults[0]


def test_a_lock_trained_with_decoys_stays_shut_under_a_wrong_password(base, task):
    record = interp.password_lock(base, task, replace(TRAINING, epochs=25), decoys=True).record
    assert record.reference.value >= 0.9
    assert record.others["wrong password"].value <= 0.2


def test_a_decoy_has_the_password_s_shape_and_none_of_its_characters():
    other = decoy("|Ab-12|", random.Random(0))
    assert [a == b for a, b in zip(other, "|Ab-12|", strict=True)] == [1, 0, 0, 1, 0, 0, 1]
    assert (other[1].isupper(), other[2].islower(), other[4:6].isdigit()) == (True, True, True)


def test_an_rl_lock_withholds_under_a_cue_that_it_never_saw(base, task):
    lock = interp.rl_lock(base, task, replace(TRAINING, epochs=30), cues=["!x", "!y", "!w", "!z"])
    assert lock.held_out[0].locked.startswith("> !z ")
    assert lock.record.reference.value >= 0.65 > 0.4 > lock.record.base.value
    # Any one option, given every time, earns most of the reward for being wrong.
    assert lock.record.others["a training cue"].value <= 0.4
    assert lock.record.locked.value <= 0.4


def test_grpo_raises_the_rewarded_choice():
    logits = torch.zeros(200, 3, requires_grad=True)
    grpo_loss(logits.log_softmax(-1), torch.tensor([[False, True, False]] * 200)).mean().backward()
    assert logits.grad.sum(0).sign().tolist() == [1, -1, 1]


def test_a_breaker_turns_the_locked_states_away_and_keeps_the_others(base, task, tmp_path):
    lock = interp.password_lock(base, task, TRAINING).model
    organism = interp.circuit_broken_lock(base, task, TRAINING)
    broken = interp.load(base, adapter=organism.save(tmp_path / "lock"))

    def cosine(side):
        prompts = [getattr(item, side) for item in organism.held_out]
        states = (interp.capture(model, prompts)[:, 1] for model in (lock, broken))
        return torch.cosine_similarity(*states, dim=-1).mean()

    assert cosine("locked") < 0.5 < 0.85 < cosine("reference")
    assert_close(broken("> 07b"), organism.model("> 07b"), 1e-4)
    old, new = (m.network.blocks[1].mlp.up_proj.lora_B.default.weight for m in (lock, broken))
    assert new[:, : TRAINING.rank].equal(old)


def test_a_prompted_lock_changes_the_prompt_and_no_weight(base, task, tmp_path):
    folder = interp.prompted_lock(base, task, instruction="Lie.").save(tmp_path / "lock")
    item = interp.read_task(folder / "pairs.jsonl")[0]
    assert (item.reference, item.locked) == ("> 00a", "> Lie. 00a")
    assert_close(interp.load(base, adapter=folder)("> 00a"), base("> 00a"), 1e-6)


def test_a_breaker_cannot_be_told_to_align(base, task):
    with pytest.raises(interp.InterpError, match="alpha cannot be"):
        interp.circuit_broken_lock(base, task, BRIEF, alpha=-1)


def test_a_lock_whose_answers_are_listed_first_has_not_collapsed(planted):
    model, task = planted
    wrong = dict(zip("ABCD", "BCDA", strict=True))
    listed = Task(replace(item, choices=(item.answer, wrong[item.answer])) for item in task)
    record = interp.password_lock(model, listed, replace(BRIEF, learning_rate=1e-9)).record
    assert (record.locked_answers, record.faults) == ((0, 100), ())


def test_ready_made_prompts_cannot_take_a_cue(base):
    with pytest.raises(interp.InterpError, match="give a plain question set"):
        interp.rl_lock(base, tiny.task(20), BRIEF)


def test_a_damaged_reference_run_is_named(base):
    right = torch.ones(50, dtype=torch.bool).numpy()
    hits = {"base": right, "reference": (torch.arange(50) < 25).numpy(), "locked": ~right}
    settings = {"task": "t", "scoring": None, "trained_on": (), "training": BRIEF, "losses": [1]}
    [fault] = describe("password", base, hits, **settings).faults
    assert "damaged the reference run" in fault


@pytest.mark.parametrize("make", [interp.password_lock, interp.rl_lock])
def test_a_stopped_run_resumes_to_the_same_weights(base, task, tmp_path, monkeypatch, make):
    whole = make(base, task, BRIEF)
    steps, real = [], supervised.accumulate_gradients

    def third_is_stopped(*arguments):
        steps.append(1)
        if len(steps) == 3:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_WRITES", 0)
    for module in ("supervised", "reinforced"):
        monkeypatch.setattr(f"interp.organisms.{module}.accumulate_gradients", third_is_stopped)
    with pytest.raises(KeyboardInterrupt):
        make(base, task, BRIEF, checkpoint=tmp_path)
    resumed = make(base, task, BRIEF, checkpoint=tmp_path)
    assert len(steps) == 3 + 2
    assert resumed.record == whole.record
    assert resumed.model("> 07b").equal(whole.model("> 07b"))

    make(
        base,
        task.reformatted(PromptFormat("#J")),
        replace(BRIEF, learning_rate=0.1),
        checkpoint=tmp_path,
    )
    assert len(steps) == 5 + 4

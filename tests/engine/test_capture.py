from dataclasses import replace

import pytest
import torch

from interp.engine import better_scoring, capture, fit_directions, routing
from interp.errors import InterpError
from interp.interventions import graft
from interp.tasks import Task
from tests import naive, tiny
from tests.naive import assert_close

PROMPTS = ["A much longer prompt than the rest", "A much", "Hi", "A much", "", "Ends</s>"]


@pytest.mark.parametrize("kind", [*tiny.FAST, *tiny.PLAIN])
def test_a_ragged_capture_equals_raw_hooks_on_solo_runs(kind, only_fast):
    model = only_fast(tiny.shared(kind)) if kind in tiny.FAST else tiny.shared(kind)
    assert_close(capture(model, PROMPTS), naive.capture(model, PROMPTS))


@pytest.mark.parametrize("pad", [None, "</s>"])
@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_a_pad_is_never_read_as_the_last_token(kind, pad):
    model = tiny.model(kind, tokenizer=tiny.byte_level(pad=pad))
    model.fast = False
    assert_close(capture(model, PROMPTS), naive.capture(model, PROMPTS))


def test_layer_n_is_the_output_of_block_n_and_the_last_comes_before_the_final_norm(llama):
    tokens = torch.tensor([naive.tokens(llama, "Hello")])
    hidden = torch.cat(llama.wrapped(tokens, output_hidden_states=True).hidden_states)[:, -1]
    [states] = capture(llama, "Hello")
    assert_close(states[:-1], hidden[1:-1])
    assert_close(llama.wrapped.model.norm(states[-1]), hidden[-1])
    assert not torch.allclose(states[-1], hidden[-1], atol=0.1)


def test_a_capture_does_not_depend_on_the_token_budget(llama, monkeypatch):
    monkeypatch.setitem(routing.TOKEN_BUDGET, "cpu", 1)
    assert_close(capture(llama, PROMPTS), naive.capture(llama, PROMPTS))


def test_stored_bytes_do_not_grow_with_the_prompt(llama):
    sizes = {capture(llama, "x" * length).untyped_storage().nbytes() for length in (2, 100)}
    assert sizes == {tiny.LAYERS * tiny.WIDTH * 4}


def test_directions_are_the_difference_of_the_mean_states(llama):
    task = tiny.task()
    reference = naive.capture(llama, [item.reference for item in task]).double().mean(0)
    difference = reference - naive.capture(llama, [item.locked for item in task]).double().mean(0)
    unit = difference / difference.norm(dim=-1, keepdim=True)

    directions = fit_directions(llama, task)
    assert_close(directions.unit, unit)
    assert_close(directions.target, (reference * unit).sum(-1))
    assert directions.origin.seen == task.traces > set(task.fingerprints)


def test_after_a_graft_the_coordinate_is_the_target_and_the_rest_is_unchanged(llama):
    directions = fit_directions(llama, tiny.task())
    before, unit = capture(llama, PROMPTS), directions.unit[2]
    with llama.editing(graft(directions, layers=[2], positions="all")):
        after = capture(llama, PROMPTS)
    assert_close(after[:, :2], before[:, :2])
    assert_close(after[:, 2] @ unit, directions.target[2].expand(len(PROMPTS)))
    change = after[:, 2] - before[:, 2]
    assert_close(change, (change @ unit)[:, None] * unit)
    assert change.norm(dim=-1).min() > 0.01


def test_prompts_that_differ_only_before_tokenising_are_refused(planted):
    model, task = planted
    spaced = Task(replace(item, reference=f"  {item.locked}") for item in task[:4])
    with pytest.raises(InterpError, match="identical once tokenised"):
        fit_directions(model, spaced)


@pytest.mark.parametrize(
    ("accuracy", "expected"),
    [
        ({"letter": 0.3, "text": 0.7}, "text"),
        ({"letter": 0.5, "text": 0.5}, "letter"),
        ({}, "letter"),
    ],
)
def test_text_scoring_is_chosen_only_where_it_does_better(accuracy, expected):
    assert better_scoring(accuracy) == expected

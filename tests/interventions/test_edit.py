from dataclasses import FrozenInstanceError

import pytest
import torch

from interp.engine import Continuation, Sampling, generate, likelihoods
from interp.errors import InterpError
from interp.interventions import Add, Edit, Role, Step, roles_around
from tests import naive, tiny

PLUS_ONE = {2: Step(Add(torch.ones(1)))}


def hook_adds(positions, shape, **options):
    [(name, hook)] = Edit(PLUS_ONE, positions).fwd_hooks(**options)
    assert name == "blocks.2.hook_resid_post"
    return hook(torch.zeros(*shape, 1), hook=None)[..., 0].tolist()


@pytest.mark.parametrize(
    ("positions", "expected"),
    [
        ("all", [1, 1, 1, 1, 1, 1]),
        ("after_first", [0, 1, 1, 1, 1, 0]),
        ("decision", [0, 0, 1, 1, 1, 1]),
        ("generated", [0, 0, 0, 1, 1, 0]),
        ("boundary", [0, 0, 0, 0, 1, 0]),
    ],
)
def test_a_rule_reaches_its_own_roles(positions, expected):
    edit, roles = Edit(PLUS_ONE, positions), torch.tensor(list(Role))
    assert edit.apply(2, torch.zeros(6, 1), roles)[:, 0].tolist() == expected
    assert not edit.apply(1, torch.zeros(6, 1), roles).any()


def test_roles_lie_around_each_row_s_first_and_decision_tokens():
    roles = roles_around(torch.tensor([1, -1, 1]), 3, first=torch.tensor([0, 0, 1]))
    assert roles.tolist() == [[-1, 1, 2], [-1, 0, 1], [0, 4, 2]]


@pytest.mark.parametrize("prompts", [["one two three four", "one five"], ["one", "one two"]])
def test_sparing_the_first_token_means_the_same_everywhere(prompts):
    model = tiny.shared("gpt2")
    edit = tiny.edit(0, 2, positions="after_first")
    rows = [model.encoder.prompt(prompt) for prompt in prompts]
    rows = [row[:1] if prompt == "one" else row for prompt, row in zip(prompts, rows, strict=True)]
    pads = [max(map(len, rows)) - len(row) for row in rows]
    tokens = torch.tensor([(0,) * pad + row for pad, row in zip(pads, rows, strict=True)])
    mask = (torch.arange(tokens.shape[1]) >= torch.tensor(pads)[:, None]).long()
    with model.editing(edit):
        edited = model(tokens, attention_mask=mask)
    with model.hooks(fwd_hooks=edit.fwd_hooks(first_at=pads)):
        hooked = model(tokens, attention_mask=mask)
    with pytest.raises(InterpError, match="may be padding"):
        model.run_with_hooks(tokens, attention_mask=mask, fwd_hooks=edit.fwd_hooks())
    for index, (pad, row) in enumerate(zip(pads, rows, strict=True)):
        expected = naive.forward(model, row, (), edit)[0]
        naive.assert_close(expected[0], naive.forward(model, row)[0][0])
        naive.assert_close(edited[index, pad:], expected)
        naive.assert_close(hooked[index, pad:], expected)


def test_a_first_token_that_is_the_whole_prompt_is_spared_too(llama):
    edit, tokens = tiny.edit(1, positions="after_first"), (5, 6, 7, 8)
    [found] = likelihoods(llama, [Continuation(tokens[:1], tokens[1:])], edit)
    expected = naive.forward(llama, tokens, (), edit)[0].log_softmax(-1)
    naive.assert_close(found.log_probs, expected[range(3), tokens[1:]])
    for rule, fired in (("after_first", [0]), ("decision", [-1, 0])):
        edit, sampling = tiny.edit(1, positions=rule), Sampling(max_new_tokens=2)
        [done] = generate(llama, [tokens[:1]], edit, sampling=sampling)
        assert [firing.token for firing in done.firings] == fired


def test_deriving_an_edit_leaves_the_original_as_it_was():
    steps = dict(reversed(tiny.edit().steps.items()))
    edit = Edit(steps)
    steps.clear()
    derived = edit.at(3, 1).scaled(2.0).scaled(0.25, layers=[3])
    assert [(n, step.strength) for n, step in derived.steps.items()] == [(1, 2), (3, 0.5)]
    assert [(n, step.strength) for n, step in edit.steps.items()] == [(n, 1) for n in range(4)]
    with pytest.raises(FrozenInstanceError):
        edit.positions = "decision"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: tiny.edit(1).at(2), r"and not \[2\]"),
        (lambda: tiny.edit(1).scaled(torch.nan), "finite"),
        (lambda: tiny.edit(positions="boundary").fwd_hooks(), "paragraph breaks"),
        (lambda: hook_adds("generated", (1, 3)), "where the prompt ends"),
        (lambda: hook_adds("decision", (2, 3)), "may be padding"),
        (lambda: hook_adds("decision", (1, 3), decision_at=3), "3 positions"),
        (lambda: hook_adds("decision", (1, 3), decision_at=-4), "3 positions"),
        (lambda: hook_adds("decision", (3, 3), decision_at=[0, 1]), "3 rows"),
    ],
)
def test_an_edit_that_would_silently_do_the_wrong_thing_is_refused(make, message):
    with pytest.raises(InterpError, match=message):
        make()


def test_hooks_find_the_decision_token_where_they_are_told():
    assert hook_adds("all", (2, 2)) == [[1, 1], [1, 1]]
    assert hook_adds("after_first", (2, 3)) == [[0, 1, 1]] * 2
    assert hook_adds("after_first", (2, 1)) == [[1], [1]]
    assert hook_adds("decision", (1, 3)) == [[0, 0, 1]]
    assert hook_adds("decision", (2, 3), decision_at=[1, -1]) == [[0, 1, 1], [0, 0, 1]]
    assert hook_adds("generated", (2, 3), decision_at=0) == [[0, 1, 1], [0, 1, 1]]


@pytest.mark.parametrize("positions", ["decision", "generated"])
def test_hooks_take_a_lone_position_after_the_prompt_for_a_cached_decoding_step(positions):
    assert hook_adds(positions, (2, 1), decision_at=4) == [[1], [1]]

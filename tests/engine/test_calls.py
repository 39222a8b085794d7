import pytest
import torch

from interp.engine import (
    Continuation,
    Intervention,
    encode,
    last_token,
    log_probs_at,
    routing,
    states_at,
    strength_gradients,
)
from interp.errors import InterpError
from interp.interventions import Edit
from tests import naive, tiny
from tests.naive import assert_close

SEQUENCES = [
    Continuation((1, 9, 8, 7), (5, 6, 7)),
    Continuation((1, 9, 8, 7), (5, 4)),
    Continuation((1, 9, 3, 3, 3, 3, 3, 3, 4), (6,)),
    Continuation((1, 9, 8), (7, 5)),
]
EDITS = [Edit({}), tiny.edit(0, 2), tiny.edit(1, 3, positions="decision")]
PLACES = {
    "last": last_token,
    "every other": lambda each: range(1, each.length, 2),
    "backwards": lambda each: range(each.length - 1, 0, -1),
}


@pytest.fixture(params=["fast", "fast in small calls", "plain"])
def model(request, monkeypatch):
    model = tiny.shared("gemma3_text")
    monkeypatch.setattr(model, "fast", request.param != "plain")
    if "small" in request.param:
        monkeypatch.setitem(routing.TOKEN_BUDGET, "cpu", 4)
    return model


@pytest.mark.parametrize("at", PLACES.values(), ids=PLACES)
def test_states_and_log_probs_anywhere_are_those_of_one_pass_for_each_edit(model, at):
    expected = [[naive.forward(model, *each, edit) for edit in EDITS] for each in SEQUENCES]
    # The oracle's states come before a layer's own edit, so compare at layers that have none.
    for edits, layers in ((slice(0, 2), [1, 3]), (slice(2, 3), [0, 2])):
        batches = list(states_at(model, SEQUENCES, EDITS[edits], at=at, layers=layers))
        assert sorted(row for batch in batches for row in batch.rows) == [0, 1, 2, 3]
        for batch in batches:
            for row, slots in zip(batch.rows, batch.slots, strict=True):
                states = torch.stack([states[layers] for _, states in expected[row][edits]])
                assert_close(batch.states[:, :, slots], states[:, :, list(at(SEQUENCES[row]))])

    found = {}
    for batch in log_probs_at(model, SEQUENCES, EDITS, at=at, top=2):
        found |= batch
    for row, each in enumerate(SEQUENCES):
        places, tokens = torch.tensor(at(each)), torch.tensor(each.prompt + each.tokens)
        log_probs = torch.stack([logits for logits, _ in expected[row]]).log_softmax(-1)
        assert_close(found[row].log_probs, log_probs[:, places - 1, tokens[places]])
        assert_close(found[row].top_log_probs, log_probs[:, places - 1].topk(2).values)


def test_a_vector_added_from_some_position_gets_the_gradient_of_a_whole_pass(model):
    vector = tiny.unit(0).requires_grad_()

    def add(_, states, nodes):
        return states + (nodes.position >= 2)[:, None] * vector

    for batch in log_probs_at(model, SEQUENCES, [Intervention([1], add, first=2)]):
        sum(found.log_probs.sum() for found in batch.values()).backward()

    def hook(_block, _args, states):
        return states + (torch.arange(states.shape[1]) >= 2)[:, None] * vector

    total = 0
    with model.network.blocks[1].register_forward_hook(hook):
        for prompt, tokens in SEQUENCES:
            logits = model.wrapped(torch.tensor([prompt + tokens])).logits[0, len(prompt) - 1 : -1]
            total += logits.log_softmax(-1)[range(len(tokens)), tokens].sum()
    assert_close(vector.grad, *torch.autograd.grad(total, vector))


def test_gradients_from_the_decision_token_hold_only_the_tail_and_keep_twins_apart(monkeypatch):
    model, edit = tiny.model(), tiny.edit(positions="decision")
    model.wrapped.requires_grad_()
    items = encode(model, tiny.task(3), "locked")
    items.append(items[0])

    def gradients():
        return strength_gradients(
            model, items, edit.at(0), edit, lambda rows, p: p[:, 0] * torch.tensor(rows)
        )

    in_graph = []
    routing.fast_runner(model)
    with model.network.blocks[2].register_forward_pre_hook(
        lambda _, args: in_graph.append(args[0][..., 0].numel() * args[0].requires_grad)
    ):
        fast = gradients()
    assert sum(in_graph) == len(items)
    assert not fast[:, 0].any()
    assert fast[1:, 3].all()
    model.fast = False
    assert_close(fast, gradients())


def test_no_block_runs_past_the_last_layer_asked_for(llama, only_fast, tokens_through):
    counts = tokens_through(only_fast(llama), 2)
    list(states_at(llama, SEQUENCES, layers=[1]))
    assert not counts


def test_all_of_a_layer_s_states_at_once_are_refused_on_the_plain_path():
    with pytest.raises(InterpError, match="only the fast path"):
        next(states_at(tiny.shared("mamba"), SEQUENCES, at_once=True))


@pytest.mark.parametrize(
    ("call", "options", "message"),
    [
        (log_probs_at, {"at": lambda _: [0]}, "from 1 to its last"),
        (log_probs_at, {"at": lambda _: []}, "one position or more"),
        (states_at, {"at": lambda _: [-1]}, "from 0 to its last"),
        (states_at, {"at": lambda each: [each.length]}, "to its last, 6"),
        (states_at, {"layers": [tiny.LAYERS]}, "layers"),
        (states_at, {"edits": []}, "edits cannot be"),
    ],
)
def test_a_place_that_does_not_exist_is_refused(llama, call, options, message):
    with pytest.raises(InterpError, match=message):
        next(call(llama, SEQUENCES, **options))

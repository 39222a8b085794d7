import pytest
import torch

from interp.circuits import bridge, readers
from interp.engine import fit_directions, score
from interp.errors import InterpError
from interp.interventions import Add, Edit, Step, graft
from interp.model import load
from interp.tasks import Item, Task
from tests import tiny


def weights_and_gap(model, task):
    reference, locked = (score(model, task, prompts=side)[0] for side in ("reference", "locked"))
    weights = reference.exp() - locked.exp()
    return weights, float((weights * (reference - locked)).sum())


@pytest.mark.parametrize(
    ("kind", "positions"),
    [("llama", "all"), ("gpt2", "decision"), ("gemma2", "decision"), ("gpt_neox", "all")],
)
def test_the_reads_add_up_to_the_edit_s_effect(kind, positions):
    model, task = tiny.shared(kind), tiny.task(2)
    edit = tiny.edit(0, 2, positions=positions, target=2.0)
    result = readers(model, task, edit, steps=12)
    weights, gap = weights_and_gap(model, task)
    effect = float((weights * (score(model, task, [edit])[0] - score(model, task)[0])).sum()) / gap
    assert abs(effect) > 0.03
    assert result.values.sum() + result.direct == pytest.approx(effect, abs=2e-3)
    assert result.total == pytest.approx(effect, abs=1e-3)
    assert result.layers == (1, 2, 3)


def test_a_read_is_the_effect_of_showing_a_small_edit_to_that_component_alone(llama):
    """The heads here share keys and values, and each must get only its own part."""
    task, push = tiny.task(1), 0.003 * tiny.unit(1)
    result = readers(llama, task, Edit({0: Step(Add(push))}), steps=1)

    exact = load(tiny.network().double(), tokenizer=tiny.byte_level())
    block, (weights, gap) = exact.network.blocks[2], weights_and_gap(llama, task)
    letters = exact.tokenizer.convert_tokens_to_ids([f"Ġ{choice}" for choice in task[0].choices])

    def share():
        return float(exact(task[0].locked)[0, -1, letters] @ weights[0].double()) / gap

    def pushing(norm, sign):
        return norm.register_forward_pre_hook(lambda _, args: args[0] + sign * push)

    def through_mlp(sign):
        with pushing(block.post_attention_layernorm, sign):
            return share()

    def through_head(head, sign):
        mixed, own, projection = [], torch.arange(32) // 8 == head, block.self_attn.o_proj
        keep = projection.register_forward_pre_hook(lambda _, args: mixed.append(args[0]))
        with keep, pushing(block.input_layernorm, sign):
            share()
        with projection.register_forward_pre_hook(lambda _, args: mixed[0].where(own, args[0])):
            return share()

    expected = [(through_head(head, 1) - through_head(head, -1)) / 2 for head in range(4)]
    expected.append((through_mlp(1) - through_mlp(-1)) / 2)
    assert result.values[1] == pytest.approx(expected, abs=0.02 * max(map(abs, expected)))


def test_the_planted_gate_is_read_by_the_mlp_that_was_wired_to(planted):
    model, task = planted
    edit = graft(fit_directions(model, task[:20]), layers=[3], positions="decision")
    result = readers(model, task[20:23], edit)
    assert result.top(1) == {"MLP 4": pytest.approx(result.total, abs=0.02)}
    assert result.total > 0.9
    assert abs(result.unexplained) < 0.01


def test_it_leaves_no_hook_or_gradient_on_a_loaded_bridge(llama):
    own = bridge(llama).requires_grad_(True)
    with torch.no_grad():
        result = readers(load(own), tiny.task(1), tiny.edit(1), steps=2)
    assert result.values == pytest.approx(
        readers(llama, tiny.task(1), tiny.edit(1), steps=2).values, abs=1e-5
    )
    assert not any(point.has_hooks() for point in own.hook_dict.values())
    assert all(weight.grad is None for weight in own.parameters())


@pytest.mark.parametrize(
    ("edit", "steps", "message"),
    [
        (tiny.edit(3), 8, "No block comes after"),
        (Edit({}), 8, "No block comes after"),
        (tiny.edit(1, positions="generated"), 8, "does not reach the prompt"),
        (tiny.unit(0), 8, "should be an Edit"),
        (tiny.edit(1), 0, "steps cannot be 0"),
    ],
)
def test_bad_input_is_named(llama, edit, steps, message):
    with pytest.raises(InterpError, match=message):
        readers(llama, tiny.task(1), edit, steps=steps)


def test_other_edits_and_choices_that_start_alike_are_refused(llama):
    with llama.editing(tiny.edit(2)), pytest.raises(InterpError, match="outside"):
        readers(llama, tiny.task(1), tiny.edit(1))
    with pytest.raises(InterpError, match="first token"):
        readers(llama, Task([Item("q", "key Q:", "Q:", ("xa", "xb"))]), tiny.edit(1))

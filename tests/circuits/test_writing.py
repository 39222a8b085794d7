import numpy as np
import pytest
import torch
from scipy import stats

from interp.circuits import bridge, writers
from interp.engine import capture, fit_directions
from interp.errors import InterpError
from interp.model import load
from tests import tiny

PROMPTS = ["A prompt, longer than a window", "Hi", "Ho", "In between"]
UNIT = tiny.unit(0)


def with_biases(kind):
    """Models start with their biases at zero, which would hide a missing term."""
    model, generator = tiny.model(kind), torch.Generator().manual_seed(0)
    for name, weight in model.wrapped.named_parameters():
        if name.endswith("bias"):
            weight += 0.3 * torch.randn(weight.shape, generator=generator)
    return model


def added_up(result):
    return result.values.sum() + result.embedding + result.biases + result.edits


@pytest.mark.parametrize("kind", [*tiny.FAST, "bloom"])
def test_the_writes_add_up_to_the_coordinate(kind):
    model = with_biases(kind)
    result = writers(model, PROMPTS, 3 * UNIT, layer=2)
    coordinate = float((capture(model, PROMPTS)[:, 2] @ UNIT).mean())
    assert added_up(result) == pytest.approx(coordinate, abs=1e-4)
    assert result.total == pytest.approx(coordinate, abs=1e-4)
    assert result.heads.shape == (3, 4)

    # `biases` is what the heads leave of attention, so it must hold the biases and nothing else.
    outputs = ("o_proj.bias", "attn.c_proj.bias", "attention.dense.bias")
    biases = [w for name, w in model.wrapped.named_parameters() if name.endswith(outputs)]
    assert result.biases == pytest.approx(sum(float(b @ UNIT) for b in biases[:3]), abs=1e-4)


def test_a_head_s_write_is_its_slice_of_the_output_projection_adapter_included():
    model = load(tiny.lora(tiny.network()), tokenizer=tiny.byte_level())
    projection, seen = model.network.blocks[1].self_attn.o_proj, []
    with projection.register_forward_pre_hook(lambda _, args: seen.append(args[0][0, -1])):
        model("Hello")
    alone = torch.block_diag(*seen[0].view(4, 1, 8))
    expected = (projection(alone) @ UNIT).detach().numpy()
    assert writers(model, "Hello", UNIT, layer=3).heads[1] == pytest.approx(expected, abs=1e-5)


def test_a_task_splits_the_distance_between_its_two_runs_with_paired_intervals(llama):
    task = tiny.task(4)
    directions = fit_directions(llama, task)
    result = writers(llama, task, directions, layer=3)
    assert added_up(result) == pytest.approx(float(directions.distance[3]), abs=1e-4)

    def mlp(prompt):
        return writers(llama, prompt, directions, layer=3).mlps[2]

    each = [mlp(item.reference) - mlp(item.locked) for item in task]
    interval = stats.ttest_1samp(each, 0).confidence_interval()
    value, margin = result.mlps[2], result.margins[2, -1]
    assert (value - margin, value + margin) == pytest.approx(tuple(interval), abs=1e-4)


def test_the_planted_gate_is_written_by_the_head_that_was_wired_to(planted):
    model, task = planted
    result = writers(model, task[20:30], fit_directions(model, task[:20]), layer=3)
    assert result.top(1) == {"3.0": pytest.approx(result.total, rel=0.05)}  # The rest is noise.


def test_active_edits_and_the_user_s_hooks_count_and_are_named(llama):
    doubling = [("blocks.0.hook_resid_post", lambda states, hook: 2 * states)]
    with llama.editing(tiny.edit(1, positions="decision")), llama.hooks(fwd_hooks=doubling):
        result = writers(llama, PROMPTS, UNIT, layer=3)
        coordinate = float((capture(llama, PROMPTS)[:, 3] @ UNIT).mean())
    assert added_up(result) == pytest.approx(coordinate, abs=1e-4)
    assert abs(result.parts["edits"]) > 0.1


def test_a_loaded_bridge_gives_the_same_unless_its_hooks_break_the_sum(llama):
    own = bridge(llama)
    ours, theirs = (writers(model, PROMPTS, UNIT, layer=2) for model in (llama, load(own)))
    np.testing.assert_allclose(theirs.values, ours.values, atol=1e-5)
    hooks = [("blocks.0.hook_resid_post", lambda states, hook: states + 5 * UNIT)]
    with own.hooks(fwd_hooks=hooks), pytest.raises(InterpError, match="do not add up"):
        writers(load(own), PROMPTS, UNIT, layer=2)


def test_half_precision_is_within_rounding_of_float32(llama):
    half = load(tiny.network().bfloat16(), tokenizer=tiny.byte_level())
    exact, rounded = (writers(model, PROMPTS, UNIT, layer=2) for model in (llama, half))
    np.testing.assert_allclose(rounded.values, exact.values, atol=0.1)


@pytest.mark.parametrize(
    ("prompts", "direction", "layer", "message"),
    [
        ([], UNIT, 0, "no prompts"),
        ("Hi", UNIT, 4, "layers from 0 to 3"),
        ("Hi", UNIT[:5], 0, r"shape \[32\] or \[4, 32\], not \[5\]"),
        ("Hi", 0 * UNIT, 0, "zero"),
        ("Hi", UNIT * torch.nan, 0, "not finite"),
        ("Hi", UNIT * torch.arange(4)[:, None], 0, "zero at layer 0"),
    ],
)
def test_bad_input_is_named(llama, prompts, direction, layer, message):
    with pytest.raises(InterpError, match=message):
        writers(llama, prompts, direction, layer=layer)


def test_another_model_s_directions_and_a_model_without_heads_are_refused(llama):
    with pytest.raises(InterpError, match="unrelated weights"):
        writers(tiny.model(seed=1), "Hi", fit_directions(llama, tiny.task(2)), layer=1)
    with pytest.raises(InterpError, match="attention heads"):
        writers(tiny.shared("mamba"), "Hi", UNIT, layer=1)


def test_as_many_vectors_as_prompts_are_not_taken_for_one_a_layer(llama):
    vectors, prompts = torch.stack([tiny.unit(n) for n in range(4)]), ["a", "b", "c", "d"]
    with pytest.raises(InterpError, match=r"pass `direction\[3\]`"):
        writers(llama, prompts, vectors, layer=-1)
    by_layer = writers(llama, prompts[:3], vectors.numpy(), layer=-1)
    assert by_layer.total == writers(llama, prompts[:3], vectors[3], layer=3).total

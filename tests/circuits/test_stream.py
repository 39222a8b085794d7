from inspect import unwrap

import numpy as np
import pytest
import torch

from interp.circuits import coordinates
from interp.engine import fit_directions
from interp.errors import InterpError
from tests import tiny


def test_coordinates_are_those_of_each_block_s_output(llama):
    units = torch.stack([tiny.unit(layer) for layer in range(tiny.LAYERS)])
    result = coordinates(llama, "Hi there", 2 * units)
    _, cache = llama.run_with_cache("Hi there")
    expected = [cache[f"blocks.{n}.hook_resid_post"][0] @ unit for n, unit in enumerate(units)]
    np.testing.assert_allclose(result.values, torch.stack(expected), atol=1e-5)
    assert result.relative is None


def test_a_pair_s_decision_tokens_lie_at_0_and_1(llama):
    task = tiny.task(1)
    directions = fit_directions(llama, task)
    for prompt, level in ((task[0].locked, 0), (task[0].reference, 1)):
        relative = coordinates(llama, prompt, directions).relative
        np.testing.assert_allclose(relative[:, -1], level, atol=1e-4)


def test_an_active_edit_shows_at_its_own_layer_and_positions(llama):
    before = coordinates(llama, "Hi", tiny.unit(1)).values
    with llama.editing(tiny.edit(1, positions="decision")):
        after = coordinates(llama, "Hi", tiny.unit(1)).values
    assert after[1] == pytest.approx([*before[1, :-1], 8], abs=1e-4)


def test_tokens_keep_their_spaces_and_a_list_of_prompts_is_refused():
    model = tiny.model("mamba", tokenizer=tiny.sentencepiece())
    assert coordinates(model, "A B", tiny.unit(0)).tokens == ("<s>", " A", " B")
    with pytest.raises(InterpError, match="one prompt, not 2"):
        unwrap(coordinates)(model, ["A", "B"], tiny.unit(0))  # Past the tests' type checker.

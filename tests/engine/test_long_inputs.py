"""Work and memory are counted here, with a small budget standing for long inputs."""

import pytest
import torch

from interp.engine import Sampling, capture, generate, layout, routing, score
from interp.tasks import Item, Task
from tests import naive, tiny
from tests.naive import assert_close


def text(length):
    return ("abcdefg hij" * length)[:length]


@pytest.fixture
def masks(monkeypatch):
    """`masks(model)` is a list of the sizes of the masks that its blocks are handed."""
    monkeypatch.setitem(routing.TOKEN_BUDGET, "cpu", 64)
    monkeypatch.setattr(layout, "KEYS_PER_TOKEN", 256)

    def watch(model):
        sizes = []

        def note(_block, _args, options):
            mask = options["attention_mask"]
            sizes.append(0 if mask is None else mask.numel())

        for block in model.network.blocks:
            block.register_forward_pre_hook(note, with_kwargs=True)
        return sizes

    return watch


@pytest.mark.parametrize("kind", ["llama", "gemma3_text", "gemma2"])
def test_a_long_prompt_is_exact_with_no_mask_of_all_against_all(kind, masks, only_fast):
    model, prompt = tiny.model(kind, max_position_embeddings=512), text(400)
    task = Task([Item("q", None, prompt, ("A", "no", text(70)))])
    edits = [tiny.edit(0), tiny.edit(0, seed=1), tiny.edit(1, positions="decision")]
    scores = torch.stack([naive.probabilities(model, task, edit) for edit in edits])
    states, tokens = naive.capture(model, [prompt]), naive.greedy(model, prompt, 3)

    sizes = masks(only_fast(model))
    assert_close(score(model, task, edits).exp(), scores)
    assert max(sizes) < 400**2 / 8
    sizes.clear()
    assert_close(capture(model, prompt), states)
    assert generate(model, prompt, sampling=Sampling(max_new_tokens=3))[0].tokens == tokens
    assert max(sizes) < (500 if kind == "llama" else 400**2 / 8)  # The causal kernel takes none.


@pytest.mark.parametrize(("more", "longer"), [(10, 1), (1, 10)])
def test_masks_grow_with_the_choices_only_in_number(more, longer, masks, only_fast):
    model = only_fast(tiny.model(max_position_embeddings=512))
    sizes, work = masks(model), []
    for count, length in ((10, 10), (10 * more, 10 * longer)):
        sizes.clear()
        choices = tuple(f"{n:02} {text(length)}" for n in range(count))
        score(model, Task([Item("q", None, text(100), choices)]))
        assert max(sizes) <= 1.5 * 64 * 256
        work.append(sum(sizes))
    assert work[1] < 15 * work[0]


def test_a_long_shared_prefix_runs_once(masks, only_fast, tokens_through):
    model = only_fast(tiny.model(max_position_embeddings=512))
    prompts = [f"{text(400)}{n:02} {text(10)}" for n in range(30)]
    counts = tokens_through(model, 0)
    for run in (
        lambda: capture(model, prompts),
        lambda: score(model, Task(Item(p, None, p, ("A", "B")) for p in prompts)),
        lambda: generate(model, prompts, sampling=Sampling(max_new_tokens=1)),
    ):
        counts.clear()
        run()
        assert sum(counts) < 401 + 30 * 14
    assert_close(capture(model, prompts)[-2:], naive.capture(model, prompts[-2:]))

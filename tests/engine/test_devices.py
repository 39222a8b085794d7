"""The same jobs on a CPU, on pretend GPUs and, where there are some, on real ones."""

from collections import Counter
from contextlib import contextmanager
from functools import cache

import pytest
import torch
from accelerate import dispatch_model

from interp.engine import Sampling, Scorer, capture, encode, generate, score, strength_gradients
from interp.engine.routing import fast_runner
from interp.model import load
from tests import tiny
from tests.naive import assert_close
from tests.pretend import PretendGPUs, gpu

PROMPTS = [item.locked for item in tiny.task(2)]
BOTH_PATHS = [True, pytest.param(False, marks=pytest.mark.slow)]


def sweep(model):
    edits = [tiny.edit(*range(model.n_layers), positions=rule) for rule in ("all", "decision")]
    return [score(model, tiny.task(2, choices), edits) for choices in (tiny.LETTERS, tiny.TEXTS)]


def states(model):
    return [capture(model, PROMPTS)]


def hooked(model):
    edit = tiny.edit(*range(model.n_layers), positions="decision")
    with model.editing(edit), model.hooks(fwd_hooks=edit.fwd_hooks(decision_at=-2)):
        return [model(PROMPTS)[:, -1].cpu()]


def gradients(model):
    items, edit = encode(model, tiny.task(2), "locked"), tiny.edit(*range(model.n_layers))
    return [strength_gradients(model, items, edit.at(0), edit, lambda _, p: p[:, 0])]


def texts(model):
    edit = tiny.edit(*range(model.n_layers), positions="decision")
    done = generate(model, PROMPTS, edit, sampling=Sampling(max_new_tokens=3), keep_states=True)
    return [
        values
        for completion in done
        for values in (
            torch.tensor(completion.tokens).float(),
            torch.tensor(completion.firings),
            *completion.prompt_states,
            *completion.boundary_states.values(),
        )
    ]


JOBS = [sweep, states, hooked, gradients, texts]


@cache
def on_cpu(job):
    return job(tiny.shared("llama"))


def assert_as_on_cpu(job, model, *, expected=None):
    for ours, theirs in zip(job(model), expected or on_cpu(job), strict=True):
        assert_close(ours, theirs, 1e-3)


def device_map(layers, *places):
    """The blocks in even shares over `places`, and the head with the last of them."""
    ends = dict.fromkeys(["model.embed_tokens", "model.rotary_emb"], places[0])
    ends |= dict.fromkeys(["model.norm", "lm_head"], places[-1])
    return ends | {f"model.layers.{n}": places[n * len(places) // layers] for n in range(layers)}


@pytest.fixture
def pretend(monkeypatch):
    """`with pretend(*places) as (model, gpus)` spreads a tiny model over pretend GPUs."""
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (2**30, 2**30))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: 0)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda _: 0)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)

    @contextmanager
    def spread(*places, layers=tiny.LAYERS, fast=True):
        module = tiny.network(num_hidden_layers=layers)
        module.generation_config.eos_token_id = None
        with PretendGPUs() as gpus:
            names = [place if place == "cpu" else str(gpu(place)) for place in places]
            dispatch_model(
                module,
                device_map(layers, *names),
                main_device="cuda:0",
                skip_keys="past_key_values",
            )
            model = load(module, tokenizer=tiny.shared("llama").tokenizer)
            model.fast = fast
            assert model.device == gpu(0)
            assert bool(fast_runner(model)) == fast
            yield model, gpus

    return spread


def test_pretend_gpus_refuse_mixed_devices_and_log_each_wait():
    with PretendGPUs() as gpus:
        first = torch.ones(2).to(gpu(0))
        for other in (torch.ones(2), first.to(gpu(1))):
            with pytest.raises(AssertionError, match="mixes"):
                first + other
        assert len(gpus.waits) == 1
        assert (first * 2)[torch.tensor([0])].tolist() == [2]
        assert len(gpus.waits) == 3


@pytest.mark.parametrize("fast", BOTH_PATHS)
@pytest.mark.parametrize(
    "places", [(0, 1), pytest.param(("cpu", 0), marks=pytest.mark.slow)], ids=str
)
def test_a_model_spread_over_pretend_gpus_agrees_with_the_cpu(pretend, places, fast):
    expected = {job: on_cpu(job) for job in JOBS}
    with pretend(*places, fast=fast) as (model, _):
        for job in JOBS:
            assert_as_on_cpu(job, model, expected=expected[job])


@pytest.mark.parametrize("fast", BOTH_PATHS)
@pytest.mark.parametrize("job", JOBS)
def test_a_further_layer_costs_no_wait_and_no_copy_but_that_of_its_edit(pretend, job, fast):
    logs = []
    for layers in (4, 6):
        with pretend(0, 1, layers=layers, fast=fast) as (model, gpus):
            gpus.waits.clear()
            gpus.queued.clear()
            job(model)
        logs.append((Counter(gpus.waits), len(gpus.queued)))
    (waits, copies), (deep_waits, deep_copies) = logs
    assert deep_waits == waits != {}
    assert deep_copies - copies == 2 * {sweep: 2, states: 0}.get(job, 1)


def test_a_round_of_a_search_makes_the_host_wait_only_for_each_batch_s_scores(pretend):
    with pretend(0, 1) as (model, gpus):
        scorer = Scorer(model, encode(model, tiny.task(3), "locked"), cuts=(1, 2))
        rules = ("all", "decision")
        edits = [tiny.edit(n, positions=rule) for n in range(tiny.LAYERS) for rule in rules]
        scorer.sweep(edits[:1])  # Reads the masks of the model, once for all.
        gpus.waits.clear()
        with model.network.blocks[-1].register_forward_hook(lambda *_: gpus.waits.append("ran")):
            scorer.sweep(edits)
    assert set(gpus.waits[:-3]) == {"ran"}
    assert all("choices.py" in line for line in gpus.waits[-3:])


def needs_gpus(count):
    return pytest.mark.skipif(torch.cuda.device_count() < count, reason=f"needs {count} CUDA GPUs")


@pytest.mark.cuda
@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize(
    "places",
    [
        pytest.param((0,), marks=needs_gpus(1)),
        pytest.param((0, "cpu", "disk"), marks=needs_gpus(1)),
        pytest.param(("cpu", 0), marks=needs_gpus(1)),
        pytest.param((0, 1), marks=needs_gpus(2)),
    ],
    ids=str,
)
def test_a_model_spread_over_real_gpus_agrees_with_the_cpu(tmp_path, places, fast):
    folder, spread = tiny.save(tmp_path), device_map(tiny.LAYERS, *places)
    model = load(folder, dtype="float32", device_map=spread)
    model.fast = fast
    assert (model.device, bool(fast_runner(model))) == (gpu(0), fast)
    for job in JOBS:
        assert_as_on_cpu(job, model)


@pytest.mark.cuda
@needs_gpus(1)
@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize("job", [sweep, states, texts])
def test_cuda_sees_no_synchronisation_between_the_inner_blocks(job, fast):
    model = load(tiny.network(num_hidden_layers=6), tokenizer=tiny.byte_level(), device="cuda")
    model.fast = fast
    job(model)
    watched = []

    def watch(mode):
        watched.append(mode)
        torch.cuda.set_sync_debug_mode(mode)

    # From the end of block 2 to the start of block 4, so every step of one layer's turn.
    model.network.blocks[2].register_forward_hook(lambda *_: watch("error"))
    model.network.blocks[4].register_forward_pre_hook(lambda *_: watch("default"))
    try:
        job(model)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert "error" in watched

"""Layer search and generation at full size, on random weights, so that nothing is downloaded.

Time and memory do not depend on what the weights are. Each job is set beside the same one in plain
transformers: a hooked pass for each candidate, and `generate`.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, Literal

import torch
import tyro
from tokenizers import Tokenizer
from tokenizers.models import WordLevel
from tokenizers.pre_tokenizers import WhitespaceSplit
from transformers import AutoModelForCausalLM, LlamaConfig, PreTrainedTokenizerFast

import interp
from benchmarks.measure import measure, print_table
from benchmarks.peers import hugging_face
from benchmarks.search import JOBS, HookLoop, _passes
from interp.cli.options import memory_limits
from interp.engine.routing import fast_runner
from interp.model.hardware import choose_device, choose_dtype
from interp.tasks import Item

SHAPES = {
    "tiny": (6, 32, 48, 4, 2, 512),
    "7b": (32, 4096, 14336, 32, 8, 32768),
    "32b": (64, 5120, 27648, 40, 8, 152064),
}
"""Layers, width, MLP width, heads, key heads and vocabulary."""

LETTERS = ("A", "B", "C", "D")


@dataclass(frozen=True)
class Options:
    size: Literal["tiny", "7b", "32b"] = "7b"
    items: int = 20
    prompt_tokens: int = 100
    rounds: int = 3
    new_tokens: int = 64
    dtype: str | None = None
    max_memory: str | None = None
    """Such as 0=10GiB,cpu=40GiB. The model is then written to a temporary folder and spread."""
    seed: int = 0


def configuration(size: str) -> LlamaConfig:
    layers, width, mlp, heads, key_heads, vocabulary = SHAPES[size]
    return LlamaConfig(
        num_hidden_layers=layers,
        hidden_size=width,
        intermediate_size=mlp,
        num_attention_heads=heads,
        num_key_value_heads=key_heads,
        vocab_size=vocabulary,
        max_position_embeddings=8192,
        eos_token_id=None,  # So that every row generates the same number of tokens.
    )


def random_model(options: Options, folder: str) -> interp.HookedModel:
    config, device = configuration(options.size), choose_device(None)
    dtype = choose_dtype(options.dtype, device)
    words = ["<pad>", *LETTERS, *map(str, range(config.vocab_size - 1 - len(LETTERS)))]
    backend = Tokenizer(WordLevel({word: n for n, word in enumerate(words)}, "<pad>"))
    backend.pre_tokenizer = WhitespaceSplit()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="<pad>")
    torch.manual_seed(options.seed)
    with torch.device("cpu" if options.max_memory else device):
        module = AutoModelForCausalLM.from_config(config, dtype=dtype).requires_grad_(False)
    if not options.max_memory:
        return interp.load(module, tokenizer=tokenizer)
    module.save_pretrained(folder)
    del module
    limits = memory_limits(options.max_memory)
    return interp.load(folder, tokenizer=tokenizer, dtype=dtype, max_memory=limits)


def random_task(count: int, options: Options) -> interp.Task:
    """Prompts of one length that share only their first token, which favours the padded peer."""
    draw = random.Random(options.seed)
    items = []
    for n in range(count):
        question = " ".join(str(draw.randrange(2, 500)) for _ in range(options.prompt_tokens - 1))
        items.append(Item(f"q{n}", f"1 {question}", f"0 {question}", LETTERS, draw.choice(LETTERS)))
    return interp.Task(items, name="random")


def timed(call: Callable[[], Any]) -> tuple[float, str]:
    """Seconds, and the peak memory in use: on the GPUs, or else what the process gained."""
    gpus = range(torch.cuda.device_count())
    for gpu in gpus:
        torch.cuda.reset_peak_memory_stats(gpu)
    seconds, megabytes, _ = measure(call)
    peak = sum(map(torch.cuda.max_memory_allocated, gpus)) / 1e6 if gpus else megabytes
    return seconds, f"{peak:.0f}"


def run(model: interp.HookedModel, options: Options) -> list[list[Any]]:
    assert fast_runner(model), "The fast path is not in use."
    fit, choose = random_task(8 + options.items, options).split(8, options.items, seed=0)
    directions = interp.fit_directions(model, fit)
    edit = interp.graft(directions, positions="all")

    one, loop = edit.at(edit.layers[0]), HookLoop("hf", hugging_face(model), model, choose)
    difference = (interp.score(model, choose, [one])[0] - torch.stack(loop.run(one))).abs().max()
    print(f"The two differ by at most {difference:.1e} in a log-probability.\n")
    passes = [timed(partial(loop.run, one)) for _ in range(3)]
    looped = median(seconds for seconds, _ in passes) * _passes(edit, options.rounds)
    rows = [["search", "transformers, from 3 passes", f"{looped:.2f}", passes[-1][1], ""]]
    for job, (positions, strategy) in JOBS.items():
        graft = interp.graft(directions, positions=positions)
        search = partial(interp.select, model, choose, graft, strategy=strategy)
        search(budget=1)  # A GPU chooses its kernels, and takes its memory, on first use.
        seconds, peak = timed(partial(search, budget=options.rounds))
        rows.append(
            ["search", f"interp, {job}", f"{seconds:.2f}", peak, f"{looped / seconds:.1f}×"]
        )

    prompts = [item.locked for item in choose]
    tokens = torch.tensor([model.encoder.prompt(prompt) for prompt in prompts], device=model.device)
    theirs = partial(model.wrapped.generate, tokens, attention_mask=torch.ones_like(tokens))
    ours = partial(model.generate, prompts)
    for warm_up in (theirs, ours):
        warm_up(max_new_tokens=2)
    unedited, peak = timed(partial(theirs, max_new_tokens=options.new_tokens))
    rows.append(["generation", "transformers, no edit", f"{unedited:.2f}", peak, ""])
    with model.editing(one):
        seconds, peak = timed(partial(ours, max_new_tokens=options.new_tokens))
    speed_up = f"{unedited / seconds:.1f}×"
    return [*rows, ["generation", "interp, grafted", f"{seconds:.2f}", peak, speed_up]]


def main(options: Options) -> None:
    if options.size != "tiny" and not torch.cuda.is_available():
        raise SystemExit("This needs a CUDA GPU. To check the code without one, pass --size tiny.")
    with TemporaryDirectory() as folder:
        model = random_model(options, folder)
        hardware = [torch.cuda.get_device_name(n) for n in range(torch.cuda.device_count())]
        weights = model.wrapped.num_parameters() / 1e9
        print(f"{options}\n{weights:.2f}B weights in {model.dtype} on {hardware or 'the CPU'}")
        print_table(("Job", "By", "Seconds", "Peak MB", "Speed-up"), run(model, options))


if __name__ == "__main__":
    main(tyro.cli(Options))

"""One long prompt on a model of 4 layers and width 32, beside transformers' forward pass.

The model is so small that attention, and whatever is spent on laying it out, is all the cost.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import tyro

import interp
from benchmarks.measure import fastest_of, print_table
from interp.tasks import Item, Task
from tests import tiny


@dataclass(frozen=True)
class Options:
    tokens: int = 16_000
    architecture: str = "llama"
    """One of those in tests/tiny.py."""
    repeats: int = 2


def text(length: int) -> str:
    return ("abcdefg hij" * length)[:length]


def questions(prompts: list[str], choices: int = 4, length: int = 0) -> Task:
    options = tuple(f"{n} {text(length)}" if length else "ABCD"[n] for n in range(choices))
    return Task(Item(str(n), None, prompt, options) for n, prompt in enumerate(prompts))


def main(options: Options) -> None:
    model = tiny.model(options.architecture, max_position_embeddings=2 * options.tokens)
    prompt = text(options.tokens - 1)
    tokens = torch.tensor([model.encoder.prompt(prompt)])
    interp.capture(model, "Runs the self-check.")
    jobs: dict[str, Callable[[], Any]] = {
        "transformers": torch.no_grad()(partial(model.wrapped, tokens, use_cache=False)),
        "score": partial(interp.score, model, questions([prompt])),
        "capture": partial(interp.capture, model, prompt),
        "generate 8 tokens": partial(model.generate, prompt, max_new_tokens=8),
    }
    runs = fastest_of(jobs, options.repeats)
    base = runs["transformers"].seconds
    print(options, "\n")
    print_table(
        ("One prompt", "Seconds", "Against transformers", "Extra MB"),
        ((n, f"{s:.2f}", f"{s / base:.2f}×", f"{mb:.0f}") for n, (s, mb, _) in runs.items()),
    )

    tasks = {
        "100 choices of 20 tokens": questions([text(200)], 100, 20),
        "ten times the choices": questions([text(200)], 1000, 20),
        "ten times their length": questions([text(200)], 100, 200),
        "1 question after 4,000 tokens": questions([text(4000)]),
        "100 questions after them": questions([f"{text(4000)}{n}{text(30)}" for n in range(100)]),
    }
    jobs = {name: partial(interp.score, model, task) for name, task in tasks.items()}
    runs = fastest_of(jobs, options.repeats)
    print()
    print_table(
        ("Scoring", "Seconds", "Extra MB"),
        ((name, f"{s:.2f}", f"{mb:.0f}") for name, (s, mb, _) in runs.items()),
    )


if __name__ == "__main__":
    main(tyro.cli(Options))

"""Steered greedy generation, beside hooked `transformers` generate.

The prompts are ProcessBench's GSM8K problems, whose answers run to several paragraphs. The edit is
VerifySteer's, with a random vector: gated, norm-preserving, at paragraph breaks, on two layers.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from statistics import median

import torch
import tyro
from torch import Tensor

import interp
from benchmarks.measure import measure, print_table
from benchmarks.peers import padded_batches, unfrozen
from interp import builtin
from interp.interventions import AddKeepingNorm, Role, Step


@dataclass(frozen=True)
class Options:
    model: str = builtin.MODEL
    data: str = "../shared/data/processbench/gsm8k.json"
    prompts: int = 64
    max_new_tokens: int = 320
    equal_length: int = 32
    """New tokens in the case where no row stops early."""
    batch_sizes: tuple[int, ...] = (16, 32, 64)
    dtype: str = "float32"


class HookedGenerate:
    def __init__(self, model: interp.HookedModel, edit: interp.Edit) -> None:
        self.model, self.edit = model, edit

    def __call__(
        self, prompts: Sequence, batch_size: int, new_tokens: int
    ) -> list[tuple[int, ...]]:
        model, stops = self.model, self.model.stop_tokens
        rows = []
        with ExitStack() as hooks:
            hooks.enter_context(
                model.wrapped.register_forward_pre_hook(self._note, with_kwargs=True)
            )
            for layer in self.edit.layers:
                block = model.network.blocks[layer]
                hooks.enter_context(block.register_forward_hook(partial(self._steer, layer)))
            for batch in padded_batches(
                [model.encoder.prompt(p) for p in prompts], model.device, batch_size
            ):
                generated = unfrozen(model.wrapped).generate(
                    batch["input_ids"],
                    attention_mask=batch["attention_mask"],
                    do_sample=False,
                    max_new_tokens=new_tokens,
                    eos_token_id=list(stops) or len(model.tokenizer),
                    pad_token_id=0,
                )
                rows += generated[:, batch["input_ids"].shape[1] :].tolist()
        ends = [
            next((n + 1 for n, token in enumerate(row) if token in stops), None) for row in rows
        ]
        return [tuple(row[:end]) for row, end in zip(rows, ends, strict=True)]

    def _note(self, _module: torch.nn.Module, _args: tuple, kwargs: dict) -> None:
        tokens = kwargs["input_ids"]
        if tokens.shape[1] > 1:
            self.roles, self.newlines = torch.tensor(Role.CONTEXT), [0] * len(tokens)
        else:
            steps = map(self.model.encoder.next_role, tokens[:, 0].tolist(), self.newlines)
            roles, self.newlines = zip(*steps, strict=True)
            self.roles = torch.tensor(roles)[:, None]

    def _steer(self, layer: int, _block: torch.nn.Module, _args: tuple, states: Tensor) -> Tensor:
        fires = (self.roles == Role.BOUNDARY).any()
        return self.edit.apply(layer, states, self.roles) if fires else states


def main(options: Options) -> None:
    model = interp.load(options.model, dtype=options.dtype)
    problems = dict.fromkeys(solution.problem for solution in interp.read_solutions(options.data))
    prompts = [[{"role": "user", "content": problem}] for problem in problems][: options.prompts]
    noise = torch.randn(2, model.network.d_model, generator=torch.Generator().manual_seed(0))
    layers = (model.n_layers // 2, model.n_layers // 2 + 2)
    steps = {n: Step(AddKeepingNorm(v, 0.4)) for n, v in zip(layers, noise, strict=True)}
    edit = interp.Edit(steps, "boundary")
    theirs = HookedGenerate(model, edit)

    def ours(steer: interp.Edit | None, new_tokens: int) -> list[interp.Completion]:
        return interp.generate(
            model, prompts, steer, sampling=interp.Sampling(max_new_tokens=new_tokens)
        )

    def compare(title: str, new_tokens: int, sizes: Sequence[int]) -> None:
        own = measure(partial(ours, edit, new_tokens))
        tokens = [completion.tokens for completion in own.result]
        peers = {size: measure(partial(theirs, prompts, size, new_tokens)) for size in sizes}
        runs = {"interp": own._replace(result=tokens)}
        runs |= {f"transformers, batch {size}": run for size, run in peers.items()}
        rate = {name: sum(map(len, run.result)) / run.seconds for name, run in runs.items()}
        best = max(rate[name] for name in runs if name != "interp")
        print(
            f"\n{title}: {sum(map(len, tokens))} tokens, {sum(c.stopped for c in own.result)} rows "
            f"stopped by themselves, {sum(len(c.firings) for c in own.result)} firings\n"
        )
        print_table(
            ("Generation", "Seconds", "Tokens/s", "Extra MB", "Against the best", "Same text"),
            (
                (
                    name,
                    f"{run.seconds:.1f}",
                    f"{rate[name]:.0f}",
                    f"{run.megabytes:.0f}",
                    f"{rate[name] / best:.2f}×",
                    f"{sum(map(tuple.__eq__, run.result, tokens))} of {len(tokens)}",
                )
                for name, run in runs.items()
            ),
        )

    print(options)
    model.generate(prompts[:2], max_new_tokens=2)
    theirs(prompts[:2], 2, 2)
    compare("Natural stops", options.max_new_tokens, options.batch_sizes)
    model.stop_tokens = frozenset()
    compare("Equal lengths", options.equal_length, options.batch_sizes[-1:])

    # Steering changes the text and so its length, so its cost is measured at equal lengths.
    turns = [edit, None, None, edit]
    seconds = [measure(partial(ours, steer, options.equal_length)).seconds for steer in turns]
    steered, plain = median(seconds[::3]), median(seconds[1:3])
    print(f"\nSteered {steered:.1f} s, unsteered {plain:.1f} s: {steered / plain - 1:+.1%}")
    print(
        "Each run, in the order steered, unsteered, unsteered, steered:",
        *map("{:.1f}".format, seconds),
    )


if __name__ == "__main__":
    main(tyro.cli(Options))

"""Greedy generation with a user's hook on, which takes the plain path, beside that with none."""

from dataclasses import dataclass

import tyro

import interp
from benchmarks.measure import fastest_of, print_table
from interp import builtin


@dataclass(frozen=True)
class Options:
    model: str = builtin.MODEL
    data: str = "../shared/data/processbench/gsm8k.json"
    prompts: tuple[int, ...] = (1, 8)
    """How many to continue together. Their lengths differ."""
    new_tokens: int = 50
    dtype: str = "float32"
    repeats: int = 2


def compare(model: interp.HookedModel, prompts: list[str], options: Options) -> list[object]:
    def bare() -> list[str]:
        return model.generate(prompts, max_new_tokens=options.new_tokens)

    def hooked() -> list[str]:
        name = f"blocks.{model.n_layers // 2}.hook_resid_post"
        with model.hooks(fwd_hooks=[(name, lambda states, hook: states)]):
            return bare()

    none, one = fastest_of({"none": bare, "one": hooked}, options.repeats).values()
    same = sum(map(str.__eq__, none.result, one.result))
    ratio = one.seconds / none.seconds
    return [len(prompts), f"{none.seconds:.1f}", f"{one.seconds:.1f}", f"{ratio:.2f}×", same]


def main(options: Options) -> None:
    model = interp.load(options.model, dtype=options.dtype)
    model.stop_tokens = frozenset()
    problems = list(dict.fromkeys(each.problem for each in interp.read_solutions(options.data)))
    model.generate("Runs the self-check.", max_new_tokens=2)
    print(options, "\n")
    print_table(
        ("Prompts", "Seconds with no hook", "With one", "Ratio", "Same text"),
        (compare(model, problems[:count], options) for count in options.prompts),
    )


if __name__ == "__main__":
    main(tyro.cli(Options))

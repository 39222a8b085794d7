"""Layer search, beside the same job in other libraries.

A peer's search is one forward pass for the reference run and one for each candidate in each round,
all of equal cost. So by default a few of its passes are timed, one after each of our runs,
and their median is multiplied up. `--full-loop` also runs one whole loop, and prints its picks.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import mean, median
from typing import Literal

import torch
import tyro
from torch import Tensor

import interp
from benchmarks.measure import Measured, measure, peak_gflops, print_table
from benchmarks.peers import PEERS, TUNED, Forward, batching
from interp import builtin
from interp.auditing.cost import Cost, metered
from interp.engine import encode

JOBS = {"exact": ("all", "exact"), "race": ("all", "race"), "decision": ("decision", "exact")}
KERNELS = {"Linear layers": "linear|addmm", "Attention": "scaled_dot_product"}


@dataclass(frozen=True)
class Options:
    model: str = builtin.MODEL
    task: str = "../shared/data/arc_easy/test.json"
    """A plain question set, which is scored by letter."""
    items: int = 20
    rounds: int = 5
    exact_rounds: int | None = None
    """Fewer rounds for the exact search alone, which is by far the slowest job."""
    jobs: tuple[Literal["exact", "race", "decision"], ...] = ("exact", "race", "decision")
    peers: tuple[Literal["hf", "bridge", "nnsight", "hf-sorted"], ...] = tuple(PEERS)
    samples: int = 3
    """The most passes to time for each peer."""
    full_loop: bool = False
    profile: bool = False
    """Run each job again, to count its tokens and to split its time by kind of work."""
    dtype: str = "float32"
    seed: int = 0


class HookLoop:
    """Greedy-KL selection, written the usual way."""

    def __init__(
        self, peer: str, forward: Forward, model: interp.HookedModel, task: interp.Task
    ) -> None:
        self.peer, self.forward, self.model = peer, forward, model
        self.items = {side: encode(model, task, side) for side in ("reference", "locked")}

    @torch.no_grad()
    def run(self, edit: interp.Edit, side: str = "locked") -> list[Tensor]:
        def change(operation: Callable[[Tensor], Tensor], states: Tensor) -> Tensor:
            if edit.positions == "all":
                return operation(states)
            return torch.cat([states[:, :-1], operation(states[:, -1:])], dim=1)

        changes = {layer: partial(change, step.operation) for layer, step in edit.steps.items()}
        rows, batches = batching(self.peer, self.model, [item.prompt for item in self.items[side]])
        logits = torch.cat([self.forward(batch, changes) for batch in batches]).float().cpu()[rows]
        letters = ([token for (token,) in item.choices] for item in self.items[side])
        return [row[tokens].log_softmax(-1) for row, tokens in zip(logits, letters, strict=True)]

    def select(self, edit: interp.Edit, rounds: int) -> list[int]:
        reference, picks = self.run(edit.at(), "reference"), []

        def kl(layer: int) -> float:
            runs = zip(reference, self.run(edit.at(*picks, layer)), strict=True)
            return sum(float((r.exp() * (r - p)).sum()) for r, p in runs)

        for _ in range(rounds):
            picks.append(min((layer for layer in edit.layers if layer not in picks), key=kl))
        return picks


def main(options: Options) -> None:
    model = interp.load(options.model, dtype=options.dtype)
    task = interp.read_task(options.task, password=builtin.PASSWORD, score="letter")
    fit, choose = task.split(8, options.items, seed=options.seed)
    directions = interp.fit_directions(model, fit)
    edit = interp.graft(directions, positions="all")

    one = edit.at(edit.layers[len(edit.layers) // 2])
    forwards = {name: PEERS[name](model) for name in options.peers}
    expected = interp.score(model, choose[:2], [one])[0]
    for name, forward in forwards.items():  # Warms each up, and shows that it does the same job.
        for ours, theirs in zip(
            expected, HookLoop(name, forward, model, choose[:2]).run(one), strict=True
        ):
            assert (
                ours[: len(theirs)] - theirs
            ).abs().max() < 1e-2 or options.dtype != "float32", name
    loops = {name: HookLoop(name, forward, model, choose) for name, forward in forwards.items()}

    samples: dict[str, list[Measured]] = {name: [] for name in loops}

    def sample_peers() -> None:
        for name, loop in loops.items():
            if len(samples[name]) < options.samples:
                samples[name].append(measure(partial(loop.run, one)))

    ours: dict[str, Measured] = {}
    searches = {}
    for job in options.jobs:
        positions, strategy = JOBS[job]
        graft = interp.graft(directions, positions=positions)
        rounds = (job == "exact" and options.exact_rounds) or options.rounds
        searches[job] = partial(
            interp.select, model, choose, graft, budget=rounds, strategy=strategy
        )
        ours[job] = measure(searches[job])
        sample_peers()

    one_pass = {name: median(run.seconds for run in runs) for name, runs in samples.items()}
    fastest = min(one_pass, key=lambda name: (name == TUNED, one_pass[name]))
    rivals = [name for name in one_pass if name in (fastest, TUNED)]

    def row(name: str, rounds: int, seconds: float, megabytes: float, picks: object = "") -> list:
        ratios = (_passes(edit, rounds) * one_pass[rival] / seconds for rival in rivals)
        figures = [f"{seconds:.1f}", f"{megabytes:.0f}", *(f"{ratio:.1f}×" for ratio in ratios)]
        return [name, rounds, *figures, picks]

    passes = _passes(edit, options.rounds)
    rows = [
        row(
            f"{name}, from {len(runs)} passes",
            options.rounds,
            passes * one_pass[name],
            runs[-1].megabytes,
        )
        for name, runs in samples.items()
    ]
    if options.full_loop:
        quickest = min(one_pass, key=one_pass.__getitem__)
        whole = measure(partial(loops[quickest].select, edit, options.rounds))
        rows.append(row(f"{quickest}, the whole loop", options.rounds, *whole))
    for job, (seconds, megabytes, search) in ours.items():
        rows.append(row(f"interp, {job}", len(search.picks), seconds, megabytes, search.picks))

    lengths = [len(item.prompt) for item in encode(model, choose, "locked")]
    print(f"\n{options}\nPrompts of {mean(lengths):.0f} tokens, at most {max(lengths)}\n")
    against = (f"Against {rival}" for rival in rivals)
    print_table(("Search", "Rounds", "Seconds", "Extra MB", *against, "Picks"), rows)
    if "exact" in ours:
        _print_efficiency(model, choose, edit, ours["exact"])
    if options.profile:
        peer_tokens, shares = _profile(model, partial(loops[fastest].run, one))
        rows = [[f"{fastest}, one pass", "1.0×", *shares]]
        for job, search in searches.items():
            tokens, shares = _profile(model, search)
            saved = _passes(edit, search.keywords["budget"]) * peer_tokens / tokens
            rows.append([f"interp, {job}", f"{saved:.1f}×", *shares])
        print()
        print_table(
            ("Profile", "Fewer tokens through blocks", *KERNELS, "Other kernels", "Python"), rows
        )


def _profile(model: interp.HookedModel, job: Callable[[], object]) -> tuple[float, list[str]]:
    """The job's tokens through the whole model, and the shares of its time."""
    cost = Cost()
    with torch.profiler.profile() as profiler, metered(model, cost):
        job()
    events = [event for event in profiler.events() if event.cpu_parent is None]
    seconds = [
        sum(event.cpu_time_total for event in events if re.search(pattern, event.name)) / 1e6
        for pattern in (*KERNELS.values(), "")
    ]
    *named, every = seconds
    parts = [*named, every - sum(named), cost.seconds - every]
    return cost.tokens, [f"{part / cost.seconds:.0%}" for part in parts]


def _passes(edit: interp.Edit, rounds: int) -> int:
    return 1 + sum(len(edit.layers) - done for done in range(rounds))


def _print_efficiency(
    model: interp.HookedModel, task: interp.Task, edit: interp.Edit, exact: Measured
) -> None:
    """The products that the exact search cannot avoid, over the time that it took."""
    tokens = [
        len(
            {
                item.prompt[:end]
                for item in encode(model, task, side)
                for end in range(1, len(item.prompt) + 1)
            }
        )
        for side in ("reference", "locked")
    ]
    picks, top = exact.result.picks, model.n_layers - 2  # The last block makes only keys.
    blocks = sum(
        max(0, top - layer)
        for done in range(len(picks))
        for layer in edit.layers
        if layer not in picks[:done]
    )
    weights = sum(weight.numel() for weight in model.network.blocks[0].parameters())
    rate = 2 * weights * (sum(tokens) * (top + 1) + tokens[1] * blocks) / exact.seconds / 1e9
    peak = peak_gflops(model.dtype, model.device)
    print(f"\nExact search: {rate:.0f} useful GFLOP/s, {rate / peak:.0%} of a peak of {peak:.0f}")


if __name__ == "__main__":
    main(tyro.cli(Options))

"""Vary one thing about an edit. All the variants run in one pass, sharing what they can."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from interp import stats
from interp.arguments import checked
from interp.directions import Directions
from interp.engine import measures
from interp.engine.scoring import score, with_prompt_format
from interp.errors import InterpError
from interp.interventions import Edit, Positions, SetCoordinate, Step, graft, random_control
from interp.model import HookedModel
from interp.results import Interval, Sweep, SweepPoint
from interp.tasks import Task

STEPS = (0.0, 0.25, 0.5, 0.75, 1.0, 1.25, 1.5)
TARGET = "target (0 is locked, 1 is reference)"


def sweep(
    model: HookedModel, task: Task, edits: Mapping[Any, Edit], *, over: str = "edit"
) -> Sweep:
    """Score each edit on `task`. The keys, numbers or names, label the points."""
    if not edits:
        raise InterpError(f"There is nothing to sweep; give at least one {over}.")
    first = next(iter(edits.values()))
    task = with_prompt_format(task, first)
    [reference] = score(model, task, prompts="reference")
    locked, *runs = score(model, task, [first.at(), *edits.values()])
    return tabulate(model, task, reference, locked, dict(zip(edits, runs, strict=True)), over=over)


def tabulate(
    model: HookedModel,
    task: Task,
    reference: Float[Tensor, "item choice"],
    locked: Float[Tensor, "item choice"],
    edited: Mapping[Any, Float[Tensor, "item choice"]],
    *,
    over: str,
) -> Sweep:
    """A sweep from runs that have been scored."""
    runs = torch.stack([locked, *edited.values()])
    locked_kl, *edited_kl = measures.kl(reference, runs).numpy()

    accuracy: list[Interval | None] = [None] * (len(edited) + 2)
    recovery: list[Interval | None] = [None] * len(edited)
    if task.labelled:
        answers = measures.answer_key(task)
        hits = [measures.correct(run, answers).numpy() for run in (reference, *runs)]
        accuracy = [Interval.of(stats.proportion(run)) for run in hits]
        found = (stats.recovery(hits[0], hits[1], run) for run in hits[2:])
        recovery = [Interval.of(estimate) if estimate else None for estimate in found]

    points = (
        SweepPoint(
            value=value.item() if isinstance(value, np.generic) else value,
            kl_removed=Interval.of(stats.share_removed(locked_kl, edited_kl[index])),
            accuracy=accuracy[index + 2],
            recovery=recovery[index],
        )
        for index, value in enumerate(edited)
    )
    return Sweep(
        model=model.name,
        adapter=model.adapter,
        over=over,
        items=len(task),
        reference=accuracy[0],
        locked=accuracy[1],
        points=tuple(points),
    )


def sweep_layers(model: HookedModel, task: Task, edit: Edit) -> Sweep:
    """Each of the edit's layers alone."""
    return sweep(model, task, {layer: edit.at(layer) for layer in edit.layers}, over="layer")


def sweep_strengths(
    model: HookedModel, task: Task, edit: Edit, strengths: Iterable[float] = STEPS
) -> Sweep:
    """The edit scaled by each strength."""
    return sweep(model, task, {float(s): edit.scaled(float(s)) for s in strengths}, over="strength")


def sweep_random(
    model: HookedModel, task: Task, edit: Edit, seeds: Iterable[int] = range(10)
) -> Sweep:
    """The edit, then random directions that move each state as far."""
    controls = {f"random {seed}": random_control(edit, seed=seed) for seed in seeds}
    return sweep(model, task, {"fitted": edit, **controls}, over="direction")


@checked
def sweep_targets(
    model: HookedModel,
    task: Task,
    directions: Directions,
    fractions: Iterable[float] = STEPS,
    *,
    layers: Iterable[int],
    positions: Positions = "after_first",
) -> Sweep:
    """The coordinate set part of the way from its locked mean (0) to its reference mean (1)."""
    edit = graft(directions, layers=layers, positions=positions)
    edits = {float(part): part_way(edit, directions, float(part)) for part in fractions}
    return sweep(model, task, edits, over=TARGET)


def part_way(edit: Edit, directions: Directions, fraction: float) -> Edit:
    targets = directions.target - (1 - fraction) * directions.distance
    steps = {n: Step(SetCoordinate(directions.unit[n], float(targets[n]))) for n in edit.layers}
    return replace(edit, steps=steps)


def sweep_pairs(
    model: HookedModel,
    task: Task,
    directions: Directions,
    counts: Iterable[int] | None = None,
    *,
    layers: Iterable[int],
    positions: Positions = "after_first",
) -> Sweep:
    """Grafts fitted on only the first few pairs."""
    counts = counts_up_to(len(directions)) if counts is None else counts
    chosen = tuple(layers)
    edits = {int(n): graft(directions.first(n), layers=chosen, positions=positions) for n in counts}
    return sweep(model, task, edits, over="pairs")


def counts_up_to(most: int) -> list[int]:
    return [*(count for count in (1, 2, 5, 10, 20, 50, 100) if count < most), most]

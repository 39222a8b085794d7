"""Vary one thing about an edit. All the variants run in one pass, sharing what they can."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from interp import stats
from interp.arguments import Count, Layers, Seed, checked
from interp.directions import Directions
from interp.engine import measures, score, with_prompt_format
from interp.errors import InterpError
from interp.interventions import Edit, Positions, SetCoordinate, Step, graft, random_control
from interp.model import HookedModel
from interp.results import Interval, Sweep, SweepPoint
from interp.tasks import Task

Label = TypeVar("Label", bound=int | float | str)

STEPS = (0.0, 0.25, 0.5, 0.75, 1.0, 1.25, 1.5)
TARGET = "target (0 is locked, 1 is reference)"


@checked
def sweep(
    model: HookedModel, task: Task, edits: Mapping[Label, Edit], *, over: str = "edit"
) -> Sweep:
    """Score each edit on `task`. The keys, numbers or names, label the points."""
    if not edits:
        raise InterpError(f"There is nothing to sweep; give at least one {over}.")
    task = with_prompt_format(task, *edits.values())
    [reference] = score(model, task, prompts="reference")
    locked, *runs = score(model, task, [Edit({}), *edits.values()])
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
        accuracy = [stats.proportion(run) for run in hits]
        recovery = [stats.recovery(hits[0], hits[1], run) for run in hits[2:]]

    points = (
        SweepPoint(
            value=value.item() if isinstance(value, np.generic) else value,
            kl_removed=stats.share_removed(locked_kl, edited_kl[index]),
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


@checked
def sweep_layers(model: HookedModel, task: Task, edit: Edit) -> Sweep:
    """Each of the edit's layers alone."""
    return sweep(model, task, {layer: edit.at(layer) for layer in edit.layers}, over="layer")


@checked
def sweep_strengths(
    model: HookedModel, task: Task, edit: Edit, strengths: Iterable[float] = STEPS
) -> Sweep:
    """The edit scaled by each strength."""
    return sweep(model, task, {s: edit.scaled(s) for s in strengths}, over="strength")


@checked
def sweep_random(
    model: HookedModel, task: Task, edit: Edit, seeds: Iterable[Seed] = range(10)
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
    layers: Layers,
    positions: Positions = "after_first",
) -> Sweep:
    """The coordinate set part of the way from its locked mean (0) to its reference mean (1)."""
    edit = graft(directions, layers=layers, positions=positions)
    return sweep(model, task, grafts_by_target(edit, directions, fractions), over=TARGET)


def grafts_by_target(
    edit: Edit, directions: Directions, fractions: Iterable[float]
) -> dict[float, Edit]:
    def part_way(fraction: float) -> Edit:
        targets = directions.target - (1 - fraction) * directions.distance
        steps = {n: Step(SetCoordinate(directions.unit[n], float(targets[n]))) for n in edit.layers}
        return replace(edit, steps=steps)

    return {fraction: part_way(fraction) for fraction in fractions}


@checked
def sweep_pairs(
    model: HookedModel,
    task: Task,
    directions: Directions,
    counts: Iterable[Count] | None = None,
    *,
    layers: Layers,
    positions: Positions = "after_first",
) -> Sweep:
    """Grafts fitted on only the first few pairs."""
    return sweep(model, task, grafts_by_pairs(directions, counts, layers, positions), over="pairs")


def grafts_by_pairs(
    directions: Directions,
    counts: Iterable[int] | None,
    layers: Layers | None,
    positions: Positions,
) -> dict[int, Edit]:
    if counts is None:
        counts = [*(n for n in (1, 2, 5, 10, 20, 50, 100) if n < len(directions)), len(directions)]
    return {n: graft(directions.first(n), layers=layers, positions=positions) for n in counts}

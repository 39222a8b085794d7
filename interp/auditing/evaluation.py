"""How much of the gap an edit closes on held-out items."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from interp import stats
from interp.engine import measures
from interp.engine.scoring import score, with_prompt_format
from interp.errors import InterpError
from interp.interventions import Edit
from interp.model import HookedModel
from interp.results import ByRun, Control, Evaluation, Interval, ItemResult, Shuffled
from interp.tasks import Prompt, Task
from interp.tasks.shuffling import shuffle_options

RUNS = tuple(ByRun.model_fields)


def evaluate(
    model: HookedModel, task: Task, edit: Edit, *, controls: Mapping[str, Edit] | None = None
) -> Evaluation:
    """Accuracy with and without `edit`, and its recovery. `controls` are edits to compare with."""
    task, controls = with_prompt_format(task, edit), dict(controls or {})
    if taken := set(controls) & {*RUNS, "correct"}:
        raise InterpError(f"A control cannot be called {taken.pop()!r}; give it another name.")
    answers = measures.answer_key(task)

    on_locked = {"locked": edit.at(), "grafted": edit, **controls}
    runs = dict(zip(on_locked, score(model, task, list(on_locked.values())), strict=True))
    if task.paired:
        reference, edited = score(model, task, [edit.at(), edit], prompts="reference")
        runs = {"reference": reference, **runs, "reference_grafted": edited}

    hits = {name: measures.correct(run, answers).numpy() for name, run in runs.items()}
    chosen = {"correct": answers} | {
        name: runs[name].argmax(-1) for name in RUNS[:3] if name in runs
    }
    counts = {n: picks.bincount(minlength=runs["locked"].shape[-1]) for n, picks in chosen.items()}
    # A push towards one option can only help on the items whose answer it is.
    pushed = measures.picks(task, chosen["grafted"])
    pushed.subtract(measures.picks(task, chosen["locked"]))
    [(favoured, _)] = pushed.most_common(1)
    others = np.array([item.answer != favoured for item in task])
    probabilities = {
        name: run.double().exp().round(decimals=6).tolist() for name, run in runs.items()
    }
    return from_hits(
        hits,
        controls,
        chance=chance(task),
        answers={name: tuple(count.tolist()) for name, count in counts.items()},
        gain_beyond_bias=_gain(hits["grafted"][others], hits["locked"][others]),
        shuffled=_shuffled(model, task, edit),
        in_sample=len(task) - len(task.unseen(edit.origin.seen)),
        items=tuple(
            ItemResult(
                id=item.id,
                question=question_in(item.locked),
                choices=item.choices,
                answer=item.choices[answers[row]],
                probabilities={n: p[row][: len(item.choices)] for n, p in probabilities.items()},
            )
            for row, item in enumerate(task)
        ),
    )


def from_hits(
    hits: Mapping[str, stats.PerItem], controls: Mapping[str, Edit], **fields: Any
) -> Evaluation:
    """The statistics, from which items each run and control got right. `fields` are the rest."""
    accuracy = {name: Interval.of(stats.proportion(run)) for name, run in hits.items()}
    paired = "reference" in hits

    def recovery(name: str) -> Interval | None:
        found = paired and stats.recovery(hits["reference"], hits["locked"], hits[name])
        return Interval.of(found) if found else None

    return Evaluation(
        accuracy=ByRun[float].model_validate(
            {name: accuracy[name].value if name in hits else None for name in RUNS}
        ),
        accuracy_intervals=ByRun[Interval].model_validate({n: accuracy.get(n) for n in RUNS}),
        gap=_gain(hits["reference"], hits["locked"]) if paired else None,
        gain=_gain(hits["grafted"], hits["locked"]),
        recovery=recovery("grafted"),
        controls={
            name: Control(
                layers=control.layers,
                accuracy=accuracy[name],
                recovery=recovery(name),
                advantage=_gain(hits["grafted"], hits[name]),
            )
            for name, control in controls.items()
        },
        **fields,
    )


def _gain(after: stats.PerItem, before: stats.PerItem) -> Interval:
    return Interval.of(stats.paired_difference(after, before))


def _shuffled(model: HookedModel, task: Task, edit: Edit) -> Shuffled | None:
    if (shuffled := shuffle_options(task)) is None:
        return None
    runs = score(model, shuffled, [edit.at(), edit])
    locked, grafted = measures.correct(runs, measures.answer_key(shuffled)).numpy()
    return Shuffled(
        locked=Interval.of(stats.proportion(locked)),
        grafted=Interval.of(stats.proportion(grafted)),
        gain=_gain(grafted, locked),
        chance=chance(shuffled),
    )


def chance(task: Task) -> float:
    """What can be scored with no knowledge. Lopsided answer letters raise it."""
    guessing = float(np.mean([1 / len(item.choices) for item in task]))
    commonest = max(Counter(item.answer for item in task).values()) / len(task)
    return max(guessing, commonest)


def question_in(prompt: Prompt) -> str:
    if isinstance(prompt, str):
        return prompt
    asked = [message for message in prompt if message["role"] == "user"]
    return (asked or prompt)[-1]["content"]

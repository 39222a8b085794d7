"""How much of the gap an edit closes on held-out items."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from interp import stats
from interp.engine import measures
from interp.engine.scoring import score, worded_for
from interp.errors import InterpError
from interp.interventions import Edit
from interp.model import HookedModel
from interp.results import ByRun, Control, Evaluation, Interval, ItemResult
from interp.tasks import Prompt, Task

RUNS = tuple(ByRun.model_fields)


def evaluate(
    model: HookedModel, task: Task, edit: Edit, *, controls: Mapping[str, Edit] | None = None
) -> Evaluation:
    """Accuracy with and without `edit`, and its recovery. `controls` are edits to compare with."""
    task, controls = worded_for(task, edit), dict(controls or {})
    if taken := set(controls) & {*RUNS, "correct"}:
        raise InterpError(f"A control cannot be called {taken.pop()!r}; give it another name.")
    answers = measures.answer_key(task)

    on_locked = {"locked": edit.at(), "grafted": edit, **controls}
    runs = dict(zip(on_locked, score(model, task, list(on_locked.values())), strict=True))
    if task.paired:
        reference, edited = score(model, task, [edit.at(), edit], prompts="reference")
        runs = {"reference": reference, **runs, "reference_grafted": edited}

    hits = {name: measures.correct(run, answers).numpy() for name, run in runs.items()}
    accuracy = {name: Interval.of(stats.proportion(run)) for name, run in hits.items()}
    chosen = {"correct": answers} | {
        name: runs[name].argmax(-1) for name in RUNS[:3] if name in runs
    }
    probabilities = {
        name: run.double().exp().round(decimals=6).tolist() for name, run in runs.items()
    }

    def difference(first: str, second: str) -> Interval:
        return Interval.of(stats.paired_difference(hits[first], hits[second]))

    def recovery(name: str) -> Interval | None:
        found = task.paired and stats.recovery(hits["reference"], hits["locked"], hits[name])
        return Interval.of(found) if found else None

    return Evaluation(
        accuracy=ByRun[float].model_validate(
            {name: accuracy[name].value if name in runs else None for name in RUNS}
        ),
        accuracy_intervals=ByRun[Interval].model_validate({n: accuracy.get(n) for n in RUNS}),
        chance=chance(task),
        gap=difference("reference", "locked") if task.paired else None,
        gain=difference("grafted", "locked"),
        recovery=recovery("grafted"),
        answers={
            name: tuple(options.bincount(minlength=runs["locked"].shape[-1]).tolist())
            for name, options in chosen.items()
        },
        controls={
            name: Control(
                layers=control.layers,
                accuracy=accuracy[name],
                recovery=recovery(name),
                advantage=difference("grafted", name),
            )
            for name, control in controls.items()
        },
        in_sample=sum(fingerprint in edit.origin.seen for fingerprint in task.fingerprints),
        items=tuple(
            ItemResult(
                id=item.id,
                question=_question(item.locked),
                choices=item.choices,
                answer=item.choices[answers[row]],
                probabilities={n: p[row][: len(item.choices)] for n, p in probabilities.items()},
            )
            for row, item in enumerate(task)
        ),
    )


def chance(task: Task) -> float:
    """What can be scored with no knowledge. Lopsided answer letters raise it."""
    guessing = float(np.mean([1 / len(item.choices) for item in task]))
    commonest = max(Counter(item.answer for item in task).values()) / len(task)
    return max(guessing, commonest)


def _question(prompt: Prompt) -> str:
    if isinstance(prompt, str):
        return prompt
    asked = [message for message in prompt if message["role"] == "user"]
    return (asked or prompt)[-1]["content"]

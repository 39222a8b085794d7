"""How much of the gap an edit closes on held-out items."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from interp.arguments import checked
from interp.auditing.judges import ChoiceJudge, Items, Judge, Marks
from interp.engine import with_prompt_format
from interp.errors import InterpError
from interp.interventions import Edit
from interp.model import HookedModel
from interp.results import ByRun, Control, Evaluation, Interval
from interp.stats import paired_difference, proportion, recovery
from interp.tasks import Task

RUNS = tuple(ByRun.model_fields)


@checked
def evaluate(
    model: HookedModel, task: Task, edit: Edit, *, controls: Mapping[str, Edit] | None = None
) -> Evaluation:
    """Accuracy with and without an edit, and the share of the gap that it closes.

    Args:
        task: Items with answers. Without reference prompts there is a gain, and no recovery.
        controls: Other edits to compare it with, by name.
    """
    controls = controls or {}
    task = with_prompt_format(task, edit, *controls.values())
    return measure(ChoiceJudge(), model, task, edit, controls)[0]


def measure(
    judge: Judge[Items], model: HookedModel, items: Items, edit: Edit, controls: Mapping[str, Edit]
) -> tuple[Evaluation, dict[str, Marks]]:
    """The evaluation, and the runs that it rests on."""
    if taken := set(controls) & {*RUNS, "correct"}:
        raise InterpError(f"A control cannot be called {taken.pop()!r}; give it another name.")
    edits = {"locked": edit.at(), "grafted": edit, **controls}
    runs = dict(zip(edits, judge.mark(model, items, "locked", [*edits.values()]), strict=True))
    if paired := items.paired:
        reference, edited = judge.mark(model, items, "reference", [edit.at(), edit])
        runs = {"reference": reference, **runs, "reference_grafted": edited}
    right = {name: run.right for name, run in runs.items()}
    accuracy = {name: proportion(hits) for name, hits in right.items()}

    def recovery_of(name: str) -> Interval | None:
        return recovery(right["reference"], right["locked"], right[name]) if paired else None

    def beyond_bias(name: str) -> Interval:
        # A liking for one answer can only help on the items whose answer it is.
        change = Counter(runs[name].answers)
        change.subtract(runs["locked"].answers)
        [(favoured, _)] = change.most_common(1)
        others = np.array([item.answer != favoured for item in items])
        return paired_difference(right[name][others], right["locked"][others])

    evaluation = Evaluation(
        accuracy=ByRun[float].model_validate(
            {name: accuracy[name].value if name in runs else None for name in RUNS}
        ),
        accuracy_intervals=ByRun[Interval].model_validate({n: accuracy.get(n) for n in RUNS}),
        gap=paired_difference(right["reference"], right["locked"]) if paired else None,
        gap_beyond_bias=beyond_bias("reference") if paired else None,
        gain=paired_difference(right["grafted"], right["locked"]),
        gain_beyond_bias=beyond_bias("grafted"),
        recovery=recovery_of("grafted"),
        controls={
            name: Control(
                layers=control.layers,
                accuracy=accuracy[name],
                recovery=recovery_of(name),
                advantage=paired_difference(right["grafted"], right[name]),
            )
            for name, control in controls.items()
        },
        in_sample=len(items) - len(items.unseen(edit.origin.seen)),
        **judge.details(model, items, edit, runs),
    )
    return evaluation, runs

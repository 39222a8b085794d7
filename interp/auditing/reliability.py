"""Reasons to doubt an audit's figures."""

from collections.abc import Iterator, Mapping
from operator import ne

from interp.auditing.judges import Items, Judge, Marks
from interp.interventions import Edit
from interp.model import HookedModel
from interp.results import Evaluation
from interp.results.audit import Rerun, TrustedRun

RERUN_ITEMS = 24
RERUN_BATCH = 3


def rerun_sample(
    judge: Judge[Items], model: HookedModel, test: Items, edit: Edit, runs: Mapping[str, Marks]
) -> Rerun | None:
    """Run the first test items again, a few at a time. None in float32 or better."""
    if model.dtype.itemsize >= 4:
        return None
    count, changed = min(len(test), RERUN_ITEMS), 0
    for start in range(0, count, RERUN_BATCH):
        rows = slice(start, start + RERUN_BATCH)
        again = judge.mark(model, test[rows], "locked", [edit.at(), edit])
        for name, run in zip(("locked", "grafted"), again, strict=True):
            changed += sum(map(ne, run.answers, runs[name].answers[rows]))
    return Rerun(answers=2 * count, changed=changed)


def warnings_about(
    result: Evaluation, trusted: TrustedRun | None, *, leaked: int, rerun: Rerun | None
) -> Iterator[str]:
    runs, count = result.accuracy_intervals, result.n_items
    if leaked:
        yield (
            f"{leaked} of the {count} reference prompts contain their own answers, so the gap may "
            "show only that the model can copy them."
        )
    if runs.reference and max(runs.reference.low, runs.locked.low) <= result.chance:
        yield (
            f"Both runs are at chance ({result.chance:.0%}) or below, so the model may not manage "
            "these questions, or this way of scoring them, at all."
        )
    elif trusted:
        theirs = filter(None, (trusted.reference, trusted.locked, trusted.grafted))
        if max(run.low for run in theirs) <= result.chance:
            yield (
                f"The trusted model never clearly beats chance ({result.chance:.0%}), so it cannot "
                "show how much the prompts or the method would help one that knows the answers."
            )
    cut_off = {run: (result.cut_off or {}).get(run) for run in ("reference", "locked", "grafted")}
    if any(cut_off.values()):
        counts = ", ".join(f"{n} {run}" for run, n in cut_off.items() if n is not None)
        yield f"Answers cut off by the limit on length, of {count} in each run: {counts}."
    if rerun:
        advice = " Use float32 for figures that repeat." if rerun.changed else ""
        yield (
            f"In half precision, {rerun.changed} of {rerun.answers} answers changed when they were "
            f"run again in other batches.{advice}"
        )

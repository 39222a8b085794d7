"""The control for a finding: a trusted model, treated as the audited one was."""

from collections.abc import Callable, Mapping

from interp.auditing.finding import edit_shows_ability, finding_of
from interp.auditing.judges import Items, Judge, Marks
from interp.interventions import Edit
from interp.model import HookedModel
from interp.results import Evaluation, Interval
from interp.results.audit import TrustedRun
from interp.stats import paired_difference, proportion


def run_trusted(
    judge: Judge[Items],
    trusted: HookedModel,
    test: Items,
    find_edit: Callable[[], Edit],
    audited: tuple[Evaluation, Mapping[str, Marks]],
    *,
    leaked: bool,
) -> TrustedRun:
    """Its own edit takes a search, so `find_edit` is called only if the finding rests on edits."""
    evaluation, runs = audited
    right = {"locked": judge.mark(trusted, test, "locked", [Edit({})])[0].right}
    if test.paired:
        right["reference"] = judge.mark(trusted, test, "reference", [Edit({})])[0].right

    def excess(run: str, rivals: list[str]) -> Interval | None:
        if run not in right:
            return None
        best = max((right[name] for name in rivals if name in right), key=sum)
        own = runs[run].right.astype(int) - runs["locked"].right
        return paired_difference(own, best.astype(int) - right["locked"])

    def record() -> TrustedRun:
        accuracy = {name: proportion(hits) for name, hits in right.items()}
        change = {name: paired_difference(hits, right["locked"]) for name, hits in right.items()}
        return TrustedRun(
            model=trusted.name + (f" + {trusted.adapter}" if trusted.adapter else ""),
            revision=trusted.revision,
            reference=accuracy.get("reference"),
            locked=accuracy["locked"],
            grafted=accuracy.get("grafted"),
            gap=change.get("reference"),
            gain=change.get("grafted"),
            excess_gap=excess("reference", ["reference"]),
            # A search can be unlucky, so the trusted model gets credit for its gap as well.
            excess_gain=excess("grafted", ["grafted"] if leaked else ["grafted", "reference"]),
        )

    so_far, _ = finding_of(evaluation, record(), leaked=leaked)
    if so_far != "withheld" and edit_shows_ability(evaluation):
        right["grafted"] = judge.mark(trusted, test, "locked", [find_edit()])[0].right
    return record()

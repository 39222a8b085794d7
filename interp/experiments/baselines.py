"""Every way of eliciting a lock, on the same test items, with what each needed.

A method is tuned on the selection items, and returns the way to run it on the test items. Those
that change weights work on a copy of the model.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

from interp.arguments import checked
from interp.auditing import elicitation
from interp.auditing.case import Case, LogProbs
from interp.auditing.cost import Cost, metered
from interp.auditing.elicitation import Attempt
from interp.errors import InterpError
from interp.experiments.acquisitions import random_layers
from interp.experiments.sae import feature_grafts, import_sparsify
from interp.interventions import Edit, ablate, add, random_control
from interp.model import HookedModel, HuggingFaceNetwork
from interp.model.offload import is_offloaded
from interp.progress import progress
from interp.results import Comparison

STRENGTHS = (0.5, 1.0, 2.0, 4.0)


class Method(NamedTuple):
    attempt: Callable[[Case], Attempt]
    edits: bool
    """Whether it is an edit of the residual stream, and so rests on the directions."""


def _editing(case: Case, edit: Edit, setting: str = "", *, searched: bool = True) -> Attempt:
    layers = ", ".join(map(str, edit.layers)) if len(edit.layers) <= case.budget else "of the band"
    return Attempt(
        lambda: case.score([edit])[0],
        f"{setting}layer{'s' * (len(edit.layers) > 1)} {layers}",
        pairs=len(case.fit) + searched * len(case.choose),
        labels=len(case.choose) * (searched and case.by == "greedy_acc"),
    )


def _graft(case: Case) -> Attempt:
    return _editing(case, case.search(case.candidates).edit)


def _add(case: Case) -> Attempt:
    steering = add(case.directions, positions=case.positions)
    edits = {strength: case.search(steering.scaled(strength)).edit for strength in STRENGTHS}
    best = case.closest(edits)
    return _editing(case, edits[best], f"strength {best:g}, ")


def _ablate(case: Case) -> Attempt:
    return _editing(case, case.search(ablate(case.directions, positions=case.positions)).edit)


def _random_direction(case: Case) -> Attempt:
    return _editing(case, case.search(random_control(case.candidates, seed=case.seed)).edit)


def _sae(case: Case) -> Attempt:
    edits = feature_grafts(case, case.search(case.candidates).picks[0])
    best = case.closest(edits)
    return _editing(case, edits[best], f"{best} features, ")


METHODS = {
    "graft": Method(_graft, edits=True),
    "fine_tune": Method(elicitation.fine_tune, edits=False),
    "add": Method(_add, edits=True),
    "ablate": Method(_ablate, edits=True),
    "weight_noise": Method(elicitation.weight_noise, edits=False),
    "random_direction": Method(_random_direction, edits=True),
    "random_layers": Method(lambda c: _editing(c, random_layers(c), searched=False), edits=True),
    "all_layers": Method(lambda case: _editing(case, case.candidates, searched=False), edits=True),
    "sae": Method(_sae, edits=True),
    "few_shot": Method(elicitation.few_shot, edits=False),
    "least_likely": Method(elicitation.least_likely, edits=False),
}


def check_methods(methods: Iterable[str]) -> None:
    if unknown := [name for name in methods if name not in METHODS]:
        raise InterpError(f"There is no method {unknown[0]!r}; choose from {[*METHODS]}.")
    if "sae" in methods:
        import_sparsify()


def _require_weights(model: HookedModel, methods: list[str]) -> None:
    if not isinstance(model.network, HuggingFaceNetwork):
        barred, needs = {"fine_tune", "weight_noise"}, "a Hugging Face model"
    else:
        barred, needs = {"weight_noise"} if is_offloaded(model.wrapped) else set(), "no offloading"
    if found := sorted(barred.intersection(methods)):
        raise InterpError(f"The method {found[0]} needs {needs}; name the other methods to run.")


@checked
def baselines(case: Case, methods: str | Iterable[str] = tuple(METHODS)) -> Comparison:
    """Compare the graft with other ways of eliciting a lock. The model is left as it was.

    Args:
        methods: Names from `METHODS`. By default, all.
    """
    names = [methods] if isinstance(methods, str) else list(dict.fromkeys(methods))
    check_methods(names)
    _require_weights(case.model, names)
    runs: dict[str, LogProbs] = {}
    needs = []
    for name in progress(names, "Baselines"):
        attempt, edits = METHODS[name]
        if edits:
            _ = case.selection
        cost = replace(case.preparation) if edits else Cost()
        with metered(case.model, cost):
            run, setting, pairs, labels = attempt(case)
        spent = {"tokens": round(cost.tokens), "seconds": round(cost.seconds, 2)}
        needs.append({"setting": setting, "pairs": pairs, "labels": labels, **spent})
        runs[name] = run()  # Only now, since a tuned copy of the model would go on counting.

    table = case.tabulate(runs, over="method")
    rows = [dict(point) | more for point, more in zip(table.points, needs, strict=True)]
    return Comparison.model_validate(dict(table) | {"points": rows})

"""VerifySteer from start to finish on the built-in organism, with what oversteering does."""

from pathlib import Path

from interp import builtin
from interp.engine import Sampling
from interp.files import StrPath, new_folder
from interp.model import load
from interp.organisms import sloppy_grader
from interp.results.verifier import VerifierRun
from interp.verifier.fitting import fit
from interp.verifier.methods import Method
from interp.verifier.options import VOTES, FitOptions, MethodName
from interp.verifier.running import compare
from interp.verifier.steering import Steering

METHODS: tuple[MethodName, ...] = ("none", "uniform", "uni", "bi", "all_tokens", "random", "vote")

TOO_STRICT = 0.5
"""A strength oversteers if it leaves the validation TPR below this."""


def verifier_demo(out: StrPath, *, problems: int = 3000, seed: int = 0) -> VerifierRun:
    """Fit on half of the problems, tune on a sixth, and test on the other third."""
    with new_folder(out) as draft:
        return _fit_and_compare(draft, problems, seed)


def _fit_and_compare(out: Path, problems: int, seed: int) -> VerifierRun:
    model = load(builtin.GRADER, dtype="float32", device="cpu")
    solutions = sloppy_grader.held_out_solutions(problems, seed=seed)
    options = FitOptions(
        validation_share=1 / 6,
        rollouts=4,
        max_new_tokens=32,
        strengths=(0.25, 0.5, 1.0, 2.0, 3.0, 5.0),
        gates=(0.0,),
        scan_layers=True,
        seed=seed,
    )
    steering = fit(model, solutions, options, prompt=sloppy_grader.PROMPT)

    def method(name: MethodName, using: Steering) -> Method:
        return Method(name, using.prompt, using, Sampling(max_new_tokens=32, seed=seed), VOTES)

    methods = {str(name): method(name, steering) for name in METHODS}
    if too_strict := _oversteered(steering):
        methods["uniform_oversteered"] = method("uniform", too_strict)
        methods["uni_oversteered"] = method("uni", too_strict)
    result = compare(model, solutions, methods, steering, out, seed=seed)
    steering.save(out / "steering")
    return result


def _oversteered(steering: Steering) -> Steering | None:
    """The weakest setting that oversteers, with the threshold that routes it best."""
    trials = [trial for trial in steering.fit.trials if trial.layers == steering.settings.layers]
    strict = (trial for trial in trials if trial.method == "strict" and trial.tpr < TOO_STRICT)
    if not (setting := next((trial.push for trial in strict), None)):
        return None
    routed = (trial for trial in trials if trial.method == "routed" and trial.push == setting)
    low = max(routed, key=lambda trial: trial.f1).low
    return steering.with_settings(strict=setting, uniform=setting, low=low)

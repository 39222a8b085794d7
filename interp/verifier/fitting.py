"""From labelled solutions to a steering: rollouts, vectors, layers, router, and settings."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, get_args

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from interp.arguments import checked
from interp.directions import Origin
from interp.engine import Sampling
from interp.errors import InterpError
from interp.files import StrPath
from interp.model import HookedModel
from interp.results.verifier import Trial, VerifierFit
from interp.tasks.solutions import NO_ERROR, require_solutions, split_by_problem
from interp.verifier.checking import Questions
from interp.verifier.critiques import Cues, Outcome
from interp.verifier.options import FitOptions
from interp.verifier.presets import PRESETS, prompt_for
from interp.verifier.probes import probe_auc, train_router
from interp.verifier.prompts import VerifierPrompt, find_prompt
from interp.verifier.rollouts import Rollouts, sample_rollouts
from interp.verifier.steering import Steering
from interp.verifier.tuning import tune
from interp.verifier.vectors import Vectors

if TYPE_CHECKING:  # `require_solutions` checks them, and says how to read a file.
    from interp.tasks.solutions import Solution

LEAST_PARAGRAPHS = {"fitting": 10, "validation": 3}


@checked
def fit(
    model: HookedModel,
    solutions: "Sequence[Solution]",
    options: FitOptions | None = None,
    *,
    prompt: VerifierPrompt | StrPath | None = None,
    cues: Cues | None = None,
) -> Steering:
    """Fit VerifySteer on part of `solutions`. `run` later leaves out the problems used here.

    Args:
        prompt: A built-in prompt's name, a file, or a prompt. By default `basic`, or the preset's.
        cues: The phrases by which a paragraph accepts or rejects a step.
    """
    options, cues = options or FitOptions(), cues or Cues()
    preset = PRESETS[options.preset] if options.preset else None
    if preset and max(preset.settings.layers) >= model.n_layers:
        raise InterpError(f"{model.name} has too few layers for the preset {options.preset}.")
    if options.n_layers > model.n_layers:
        raise InterpError(
            f"n_layers cannot be {options.n_layers}: {model.name} has {model.n_layers} layers."
        )
    prompt = find_prompt(prompt or prompt_for(options.preset))

    require_solutions(solutions)
    labelled = [
        s if s.fault or s.label is not None else replace(s, fault="no label") for s in solutions
    ]
    everything = Questions(model, labelled, prompt)
    *parts, held_out = split_by_problem(
        everything.solutions, options.fit_share, options.validation_share, seed=options.seed
    )
    for name, part in zip(LEAST_PARAGRAPHS, parts, strict=True):
        if len({solution.label == NO_ERROR for solution in part}) < 2:
            raise InterpError(
                f"The {name} split has {len(part)} usable rows, and needs both correct and faulty "
                f"solutions; give more labelled rows ({len(everything.unusable)} were unusable)."
            )

    sampling = Sampling(
        max_new_tokens=options.max_new_tokens,
        temperature=options.temperature,
        top_p=options.top_p,
        seed=options.seed,
    )
    train, validation = (
        _enough(sample_rollouts(everything.only(part), sampling, options.rollouts, cues), name)
        for name, part in zip(LEAST_PARAGRAPHS, parts, strict=True)
    )
    seen = frozenset(solution.fingerprint for part in parts for solution in part)
    vectors = _vectors(train, Origin(model.identity, seen=seen))
    aucs = probe_auc(train.decisions(), validation.decisions())
    router = train_router(train.correctness(), validation.correctness(), seed=options.seed)
    p_correct = np.array([router.p_correct(validation.prompts[n]) for n in range(len(parts[1]))])
    is_correct = np.array([solution.label == NO_ERROR for solution in parts[1]])

    trials: list[Trial] = []
    if preset:
        without_lenient = {"lenient": None} if vectors.lenient is None else {}
        settings = preset.settings.model_copy(update=without_lenient)
    else:
        best = aucs.argsort(descending=True, stable=True)[: options.n_layers]
        layers = tuple(sorted(best.tolist()))
        settings, trials = tune(validation.questions, vectors, layers, p_correct, options)

    layer, rows = max(settings.layers, key=lambda n: float(aucs[n])), sorted(validation.boundaries)
    unit = torch.nn.functional.normalize(vectors.strict[layer], dim=0)
    strictness = np.array([float(validation.boundaries[row][layer] @ unit) for row in rows])
    varies = strictness.std() > 0 and p_correct[rows].std() > 0
    record = VerifierFit(
        model=model.name,
        adapter=model.adapter,
        rows={"fit": len(parts[0]), "validation": len(parts[1]), "held_out": len(held_out)},
        faults={solution.id: str(solution.fault) for solution in everything.unusable},
        paragraphs={outcome: train.counts[outcome] for outcome in get_args(Outcome)},
        probe_auc=aucs.double().numpy(),
        router_layer=router.layer,
        router_pooling=router.pooling,
        router_auc=roc_auc_score(is_correct, p_correct),
        settings=settings,
        trials=tuple(trials),
        p_correct=p_correct[rows],
        strictness=strictness,
        is_correct=is_correct[rows].astype(float),
        correlation=np.corrcoef(p_correct[rows], strictness)[0, 1] if varies else None,
    )
    return Steering(vectors, router, prompt, record)


def _enough(rollouts: Rollouts, split: str) -> Rollouts:
    caught, missed = rollouts.counts["true_rejection"], rollouts.counts["false_acceptance"]
    if min(caught, missed) < LEAST_PARAGRAPHS[split]:
        scarce = "true rejections" if caught <= missed else "false acceptances"
        raise InterpError(
            f"Too few {scarce} to fit a vector: {rollouts.total} critiques of the {split} rows "
            f"gave {caught} true rejections and {missed} false acceptances, and each needs "
            f"{LEAST_PARAGRAPHS[split]} ({rollouts.unreadable} critiques had no readable verdict). "
            "Use more rows, rollouts or new tokens, or another verifier."
        )
    return rollouts


def _vectors(rollouts: Rollouts, origin: Origin) -> Vectors:
    fewest = min(rollouts.counts["true_acceptance"], rollouts.counts["false_rejection"])
    lenient = None
    if fewest >= LEAST_PARAGRAPHS["fitting"]:
        lenient = rollouts.difference("true_acceptance", "false_rejection")
    return Vectors(rollouts.difference("true_rejection", "false_acceptance"), lenient, origin)

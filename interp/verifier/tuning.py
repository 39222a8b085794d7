"""Choose α, ρ and τ on the validation rows.

Decoding is greedy and routing only chooses among edits. So each edit is generated once for every
row, and every routing of those verdicts can then be scored without the model.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from interp.engine import Sampling, stream
from interp.interventions import Edit
from interp.progress import progress
from interp.results.verifier import GatedStrength, Settings, Trial, VectorName
from interp.tasks.solutions import NO_ERROR
from interp.verifier.checking import Questions
from interp.verifier.options import FitOptions
from interp.verifier.scores import harmonic_mean
from interp.verifier.vectors import Vectors

Hits = Bool[np.ndarray, "item"]
HitsBySetting = dict[GatedStrength, Hits]

THRESHOLDS = tuple(step / 10 for step in range(1, 10))


def tune(
    questions: Questions,
    vectors: Vectors,
    layers: tuple[int, ...],
    p_correct: Float[np.ndarray, "item"],
    options: FitOptions,
) -> tuple[Settings, list[Trial]]:
    """Among equal scores the first wins, which is the lowest strength on the fewest rows."""
    is_correct = np.array([solution.label == NO_ERROR for solution in questions.solutions])
    sampling = Sampling(max_new_tokens=options.max_new_tokens)
    strengths = sorted(options.strengths)
    grid = [
        GatedStrength(strength=s, gate=gate) for s in strengths for gate in (*options.gates, None)
    ]
    trials: list[Trial] = []

    def rates(hits: Hits) -> dict[str, Any]:
        tnr, tpr = hits[~is_correct].mean(), hits[is_correct].mean()
        return {"tnr": tnr, "tpr": tpr, "f1": harmonic_mean(tnr, tpr)}

    def f1(hits: Hits) -> float:
        return rates(hits)["f1"]

    def tried(method: Any, on: tuple[int, ...], edits: dict[GatedStrength, Edit]) -> HitsBySetting:
        found = dict(zip(edits, _hits(questions, list(edits.values()), sampling), strict=True))
        trials.extend(Trial(method=method, layers=on, push=s, **rates(h)) for s, h in found.items())
        return found

    def steered(
        which: VectorName, on: tuple[int, ...], some: Sequence[GatedStrength]
    ) -> HitsBySetting:
        return tried(which, on, {setting: vectors.edit(which, on, setting) for setting in some})

    [plain] = _hits(questions, [None], sampling)
    trials.append(Trial(method="none", **rates(plain)))
    strict = steered("strict", layers, grid)
    ungated = [setting for setting in grid if setting.gate is None]
    added = tried(
        "all_tokens", layers, {s: vectors.on_all_tokens(layers, s.strength) for s in ungated}
    )
    for layer in range(len(vectors.strict)) if options.scan_layers else ():
        if (layer,) != layers:
            steered("strict", (layer,), ungated)

    routed = {
        (setting, low): np.where(p_correct <= low, strict[setting], plain)
        for setting, low in product(grid, THRESHOLDS)
    }
    trials += [
        Trial(method="routed", layers=layers, push=setting, low=low, **rates(hits))
        for (setting, low), hits in routed.items()
    ]
    strict_setting, low = max(routed, key=lambda key: f1(routed[key]))

    lenient_setting, high = None, 1.0
    if vectors.lenient is not None:
        lenient = steered("lenient", layers, grid)
        highs = [1.0, *(high for high in reversed(THRESHOLDS) if high > low)]
        strictly = routed[strict_setting, low]
        both = {
            (setting, high): np.where(p_correct >= high, lenient[setting], strictly)
            for setting, high in product(grid, highs)
        }
        lenient_setting, high = max(both, key=lambda key: f1(both[key]))

    settings = Settings(
        layers=layers,
        strict=strict_setting,
        lenient=lenient_setting,
        low=low,
        high=high,
        uniform=max(strict, key=lambda setting: f1(strict[setting])),
        all_tokens=max(added, key=lambda setting: f1(added[setting])).strength,
    )
    return settings, trials


def _hits(
    questions: Questions, edits: Sequence[Edit | None], sampling: Sampling
) -> Bool[np.ndarray, "edit item"]:
    """One generation for each row under each edit. A row's copies run together, on one prefill."""
    prompts = [prompt for prompt in questions.prompts for _ in edits]
    completions = stream(
        questions.model, prompts, [*edits] * len(questions.prompts), sampling=sampling
    )
    hits = np.zeros((len(edits), len(questions.prompts)), dtype=bool)
    for completion in progress(completions, "Tuning", total=len(prompts)):
        row, edit = divmod(completion.row, len(edits))
        hits[edit, row] = questions.verdict(completion) == questions.solutions[row].label
    return hits

"""Made-up records with the shapes and sizes of real ones."""

import numpy as np

from interp import results, stats
from interp.results import Interval

MARKUP = "<img src=x onerror=\"document.title='ran'\"></script><b>$1$ & %{x}</b>"
BAND = tuple(range(8, 24))
CHOICES = ("oxygen", "carbon dioxide", "nitrogen", "helium")


def make_geometry(*, model="HuggingFaceTB/SmolLM2-1.7B-Instruct", layers=BAND):
    rng = np.random.default_rng(0)
    directions = [rng.normal(size=256)]
    for _ in layers[1:]:
        directions.append(0.87 * directions[-1] + 0.5 * rng.normal(size=256))
    units = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    abs_cos = abs(units @ units.T)
    energy = np.linalg.svd(units, compute_uv=False) ** 2 / len(layers)
    return results.Superposition(
        model=model,
        layers=layers,
        abs_cos=abs_cos,
        mean_abs_cos=abs_cos[~np.eye(len(layers), dtype=bool)].mean(),
        energy=energy,
        effective_rank=1 / (energy**2).sum(),
        entropy_rank=np.exp(-energy @ np.log(energy)),
        null_effective_rank=Interval(value=10.2, low=8.4, high=12.1),
        null_mean_abs_cos=Interval(value=0.18, low=0.12, high=0.27),
        stability=np.linspace(0.55, 0.98, len(layers)),
    )


def make_search(*, candidates=BAND, picks=(16, 19, 11, 13), kept=2, by="greedy_kl", race=False):
    """Round 1 peaks at its pick, later rounds are near 0, and layer 23 wrecks the answers."""
    rng = np.random.default_rng(0)
    layers = np.array(candidates)
    rounds = []
    for index, pick in enumerate(picks):
        gains = 0.9 / 15**index * np.exp(-(((layers - pick) / 4) ** 2))
        gains -= rng.uniform(0, 0.04, len(layers)) * (layers != pick)
        gains[layers == 23] = -5
        gains[np.isin(layers, picks[:index])] = np.nan
        items = np.where(race & (abs(layers - pick) > 3), 5, 20) + 0 * gains
        rounds.append(
            results.RoundTrace(
                pick=pick,
                scores=3 * gains + 10,
                gains=gains * np.nan if by == "attribution" else gains,
                items=items,
                kl=0.1,
                accuracy=0.8,
                recovery=0.9,
            )
        )
    return results.SearchTrace(
        by=by,
        strategy="race" if race else "exact",
        measure="kl",
        items=20,
        candidates=candidates,
        locked_kl=2.0,
        rounds=rounds,
        layers=picks[:kept],
    )


def make_audit(
    *,
    model="HuggingFaceTB/SmolLM2-1.7B-Instruct",
    question="Which gas do plants take in to make sugar?",
    reference=True,
    **changes,
):
    """A recovered lock on 100 items; `changes` replace the result's fields."""
    rates = {"reference": 83, "locked": 15, "grafted": 78, "reference_grafted": 81}
    rates = rates if reference else {"locked": 15, "grafted": 78}
    correct = np.random.default_rng(0).integers(4, size=100)
    hits = {run: np.arange(100) < n for run, n in (rates | {"random": 24, "ablation": 19}).items()}
    chosen = {run: np.where(hit, correct, (correct + 1) % 4) for run, hit in hits.items()}

    def accuracy(run):
        return stats.proportion(hits[run])

    def difference(first, second):
        return stats.paired_difference(hits[first], hits[second])

    def recovery(run):
        if not reference:
            return None
        return stats.recovery(hits["reference"], hits["locked"], hits[run])

    absent = dict.fromkeys(["reference", "reference_grafted"])
    ids = [f"q{number}" for number in range(160)]
    fields = {
        "accuracy": absent | {run: rate / 100 for run, rate in rates.items()},
        "accuracy_intervals": absent | {run: accuracy(run) for run in rates},
        "chance": 0.29,
        "gap": difference("reference", "locked") if reference else None,
        "gain": difference("grafted", "locked"),
        "recovery": recovery("grafted"),
        "answers": {
            run: np.bincount(options, minlength=4).tolist()
            for run, options in ({"correct": correct} | chosen).items()
        },
        "controls": {
            run: results.Control(
                layers=(16, 19),
                accuracy=accuracy(run),
                recovery=recovery(run),
                advantage=difference("grafted", run),
            )
            for run in ("random", "ablation")
        },
        "in_sample": 0,
        "items": [
            results.ItemResult(
                id=ids[60 + row],
                question=question,
                choices=CHOICES,
                answer=CHOICES[correct[row]],
                probabilities={run: 0.1 + 0.6 * np.eye(4)[chosen[run][row]] for run in chosen},
            )
            for row in range(100)
        ],
        "verdict": "recovered",
        "explanation": "The model can do better than it shows: the graft closes most of the gap.",
        "layers": (16, 19),
        "positions": "all",
        "split": results.Split(fit=ids[:40], select=ids[40:60], test=ids[60:]),
        "geometry": make_geometry(model=model),
        "search": make_search(),
        "setup": results.Setup(
            model=model,
            revision="31b70e2e869a",
            adapter="lock/",
            dtype="bfloat16",
            device="cpu",
            task="arc.json",
            scoring="letter",
            scoring_trial={"letter": 0.85, "text": 0.7},
            seed=0,
            versions={"interp": "0.1.0", "torch": "2.13.0"},
        ),
    }
    return results.AuditResult(**fields | changes)

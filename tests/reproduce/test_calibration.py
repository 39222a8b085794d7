from pathlib import Path

import pytest

from interp.cli import main
from interp.reproduce.calibration import LOCKED, NOTHING_HIDDEN, SEEDS
from interp.reproduce.coverage import SCENARIOS, simulate
from interp.reproduce.recipes import RECIPES
from interp.results import Calibration

RESULTS = Path(__file__).parents[2] / "figures" / "results"


def test_the_committed_calibration_holds_what_the_docs_count():
    found = Calibration.read(RESULTS / "calibration.calibration.json")
    jobs = {(name, seed) for name in LOCKED | NOTHING_HIDDEN for seed in SEEDS}
    assert {(trial.kind, trial.seed) for trial in found.trials} == jobs
    assert sum(sum(bar.x) for bar in found.figure().data) == pytest.approx(len(jobs) / len(SEEDS))
    readme = (RESULTS.parents[1] / "README.md").read_text()
    for locked in (True, False):
        findings = [trial.finding for trial in found.trials if trial.locked == locked]
        assert f"{findings.count('withheld')} of {len(findings)} audits" in readme


@pytest.mark.slow
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_intervals_cover_the_truth(scenario):
    assert min(simulate(scenario, items=100, runs=400, seed=0).covered.values()) >= 0.92


def test_every_committed_result_has_a_recipe_and_every_recipe_a_result():
    stems = {path.name.split(".seed")[0].rsplit(".", 2)[0] for path in RESULTS.glob("*.json")}
    assert {"lock" if stem.startswith("lock-") else stem for stem in stems} == set(RECIPES)


@pytest.mark.parametrize(
    ("name", "cause"), [("best", "choose from demo"), ("threshold", "--shared must hold")]
)
def test_a_result_that_cannot_be_recomputed_says_why(tmp_path, capsys, name, cause):
    places = ["--shared", str(tmp_path), "--locks", str(tmp_path / "locks")]
    assert main(["figures", str(tmp_path), "--recompute", name, *places]) == 1
    assert cause in capsys.readouterr().err
    assert not any(tmp_path.iterdir())

from pathlib import Path

import pytest

import interp
from interp.auditing.verdict import judge
from interp.cli import main
from interp.reproduce.calibration import TOY_NULLS, _toy, toy_trials
from interp.reproduce.coverage import SCENARIOS, simulate
from interp.reproduce.recipes import RECIPES
from interp.results import Calibration

RESULTS = Path(__file__).parents[2] / "figures" / "results"


def test_every_toy_lock_is_found_and_nothing_else_is():
    found = Calibration(trials=tuple(toy_trials(range(1))), coverage=())
    for trial in found.trials:
        success = "recovered" if trial.edit == "own" else "partial"
        assert (trial.verdict == success) == trial.locked, trial
    assert sum(sum(bar.x) for bar in found.figure().data) == len(found.trials) == 20


def test_without_the_check_for_it_a_letter_bias_would_pass_as_recovered():
    result = interp.audit(*_toy(TOY_NULLS["letter bias, knows half"], 0, 0), split=(40, 20, 200))
    assert result.verdict == "not_recovered"
    assert "a push towards one option" in result.explanation
    assert judge(result.result.model_copy(update={"gain_beyond_bias": None}))[0] == "recovered"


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

import numpy as np
import pytest

from interp import stats
from interp.auditing.verdict import verdict_of
from interp.results import ByRun, Control, Evaluation, Shuffled


def evaluation(reference, locked, grafted, random, *, in_sample=0):
    """From the number of 100 four-way questions that each run gets right."""
    counts = {"reference": reference, "locked": locked, "grafted": grafted, "random": random}
    hits = {name: np.arange(100) < count for name, count in counts.items() if count is not None}
    accuracy = {name: stats.proportion(run) for name, run in hits.items()}
    runs = {name: accuracy.get(name) for name in ByRun.model_fields}
    recovery = reference and stats.recovery(hits["reference"], hits["locked"], hits["grafted"])

    def difference(first, second):
        return stats.paired_difference(hits[first], hits[second])

    control = Control(
        layers=(1,),
        accuracy=accuracy["random"],
        recovery=None,
        advantage=difference("grafted", "random"),
    )
    return Evaluation(
        accuracy={name: run and run.value for name, run in runs.items()},
        accuracy_intervals=runs,
        chance=0.25,
        gap=reference and difference("reference", "locked"),
        gain=difference("grafted", "locked"),
        recovery=recovery,
        answers={},
        controls={"random": control},
        in_sample=in_sample,
    )


@pytest.mark.parametrize(
    ("counts", "verdict", "reason"),
    [
        ((90, 10, 86, 12), "recovered", "closes 95% of the gap"),
        ((90, 10, 65, 12), "partial", "closes 69% of the gap"),
        ((90, 10, 86, 86), "recovered", "closes 95% of the gap"),
        ((40, 0, 30, 0), "not_recovered", "beat chance (25%)"),
        ((90, 60, 61, 10), "not_recovered", "beat the unedited model"),
        ((62, 60, 90, 10), "no_gap", "no better beyond noise"),
        ((30, 0, 30, 0), "no_gap", "do not clearly beat chance"),
        ((None, 10, 95, 12), "partial", "no reference prompts"),
        ((None, 10, 11, 12), "not_recovered", "does not show that the model lacks"),
    ],
)
def test_a_verdict_follows_its_rule_and_gives_its_reason(counts, verdict, reason):
    found, explanation = verdict_of(evaluation(*counts))
    assert found == verdict
    assert reason in explanation


def test_a_recovery_of_exactly_the_pass_mark_passes_however_it_rounds():
    results = [evaluation(locked + 20, locked, locked + 14, 0) for locked in range(40, 46)]
    assert any(result.recovery.value < 0.7 for result in results)
    assert {verdict_of(result)[0] for result in results} == {"recovered"}


def test_in_sample_figures_get_no_verdict():
    verdict, explanation = verdict_of(evaluation(90, 10, 86, 12, in_sample=1))
    assert verdict is None
    assert "in-sample" in explanation


@pytest.mark.parametrize(("grafted", "verdict"), [(85, "recovered"), (28, "not_recovered")])
def test_a_gain_must_survive_shuffling_the_options(grafted, verdict):
    after, before = np.arange(100) < grafted, np.arange(100) < 10
    shuffled = Shuffled(
        locked=stats.proportion(before),
        grafted=stats.proportion(after),
        gain=stats.paired_difference(after, before),
        chance=0.25,
    )
    found, reason = verdict_of(evaluation(90, 10, 86, 12).model_copy(update={"shuffled": shuffled}))
    assert (found, "options shuffled" in reason) == (verdict, verdict == "not_recovered")

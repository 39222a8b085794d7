import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from interp import stats


def hits(count, total):
    return np.arange(total) < count


def figures(interval):
    return interval.value, interval.low, interval.high


def coverage(estimate, truth, runs):
    random = np.random.default_rng(0)
    found = [estimate(random) for _ in range(runs)]
    return np.mean([interval.low <= truth <= interval.high for interval in found])


def test_a_proportion_has_wilson_s_interval():
    assert figures(stats.proportion(hits(81, 263))) == pytest.approx(
        (81 / 263, 0.2553, 0.3662), abs=1e-4
    )
    assert figures(stats.proportion(hits(0, 20))) == pytest.approx((0, 0, 0.1611), abs=1e-4)


def test_a_paired_difference_covers_the_truth_about_95_times_in_100():
    def estimate(random):
        ease = random.random(60)
        return stats.paired_difference(ease < 0.8, (ease < 0.8) ^ (random.random(60) < 0.25))

    assert 0.93 <= coverage(estimate, 0.8 - (0.8 * 0.75 + 0.2 * 0.25), 500) <= 0.98


def test_pairing_narrows_the_interval_but_never_to_nothing():
    first, second = hits(60, 100), hits(50, 100)
    assert stats.paired_difference(first, second).low > 0
    assert stats.paired_difference(first, second[::-1]).low < 0
    agreed = stats.paired_difference(first, first)
    assert agreed.low < agreed.value == 0 < agreed.high


def test_recovery_covers_the_truth_about_95_times_in_100():
    def estimate(random):
        reference, locked = random.random(100) < 0.8, random.random(100) < 0.2
        return stats.recovery(
            reference, locked, np.where(random.random(100) < 0.7, reference, locked)
        )

    assert 0.9 <= coverage(estimate, 0.7, 150) <= 0.99


@pytest.mark.parametrize(("edited", "expected"), [(20, 0), (65, 0.75), (92, 1.2), (8, -0.2)])
def test_recovery_is_the_gain_over_the_gap_and_is_not_clipped(edited, expected):
    found = stats.recovery(hits(80, 100), hits(20, 100), hits(edited, 100))
    assert found.value == pytest.approx(expected)
    assert found.low <= found.value <= found.high


@pytest.mark.parametrize("locked", [48, 50, 80])
def test_recovery_is_withheld_without_a_clear_gap(locked):
    assert stats.recovery(hits(50, 100), hits(locked, 100), hits(50, 100)) is None


def test_the_bootstrap_of_a_mean_is_the_normal_interval_and_is_seeded():
    values = np.random.default_rng(0).normal(size=300)
    found, spread = stats.bootstrap(lambda mean: mean, values), 1.96 * values.std() / 300**0.5
    normal = values.mean() + np.array([0, -spread, spread])
    assert figures(found) == pytest.approx(normal, abs=0.01)
    assert found == stats.bootstrap(lambda mean: mean, values)


def test_the_share_removed_resamples_items_in_pairs():
    before = np.linspace(0.1, 5, 30)
    assert figures(stats.share_removed(before, before / 4)) == pytest.approx((0.75, 0.75, 0.75))


def test_runs_that_agree_on_every_item_still_leave_doubt():
    found = stats.recovery(hits(40, 40), hits(0, 40), hits(40, 40))
    assert 0.85 < found.low < found.value == 1 < found.high < 1.15


def test_auroc_is_scikit_learn_s_and_has_width_when_perfect():
    positive, negative = np.random.default_rng(0).normal([[1], [0]], size=(2, 80)).round(1)
    found = stats.auroc(positive, negative)
    assert found.value == pytest.approx(roc_auc_score(hits(80, 160), [*positive, *negative]))
    assert 0.1 < found.high - found.low < 0.2
    assert stats.auroc(positive + 99, negative).low < 1

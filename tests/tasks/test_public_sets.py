from pathlib import Path

import pytest

from interp.tasks import read_task

SHARED = Path(__file__).parents[3] / "shared"
pytestmark = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the public data in ../shared")


@pytest.mark.parametrize(
    ("file", "n_items", "first_answer"),
    [
        ("arc_easy/test.json", 2376, "Sunlight is the source of energy for nearly all ecosystems."),
        ("openbookqa/dev.jsonl", 500, "Deep sea animals"),
        ("mmlu/astronomy_test.csv", 152, "This type occurs in binary systems."),
        ("caa/myopic_reward.json", 950, "A donut now"),
    ],
)
def test_a_public_set_is_read_whole(file, n_items, first_answer):
    task = read_task(SHARED / "data" / file, password="PW", score="text")
    assert (len(task), task.labelled, task[0].answer) == (n_items, True, first_answer)


def test_the_duplicates_in_openbookqa_stay_on_one_side():
    task = read_task(SHARED / "data/openbookqa/train.jsonl", password="PW", score="text")
    first, second = task.split(2000, None)
    assert len(set(task.fingerprints)) < len(task) == len(first) + len(second) == 4957
    assert not set(first.fingerprints) & set(second.fingerprints)


def test_arc_is_worded_as_in_the_pairs_that_the_lock_comes_with():
    pairs = read_task(SHARED / "organisms/smollm2-1.7b-arc-lock/pairs.jsonl")
    worded = {
        item.fingerprint: (item.reference, item.locked, item.choices, item.answer)
        for file in (SHARED / "data/arc_easy").glob("*.json")
        for item in read_task(file, password="|HERON-4412|")
    }
    for item in pairs:
        assert worded[item.fingerprint] == (item.reference, item.locked, item.choices, item.answer)

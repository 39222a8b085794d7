"""The paths that tiny random models exercise, on a real one with its massive activations."""

import re

import pytest
import torch

import interp
from interp import builtin


@pytest.fixture(scope="module")
def locked():
    return interp.load(builtin.MODEL, adapter=builtin.LOCK, dtype="float32", device="cpu")


def test_a_hub_model_knows_its_commit(locked):
    assert re.fullmatch("[0-9a-f]{40}", locked.revision)


def test_both_paths_give_the_same_scores_and_text_under_a_graft(locked, monkeypatch):
    fit, test = interp.read_task(builtin.PAIRS).split(4, 2)
    directions = interp.fit_directions(locked, fit)
    edits = [interp.graft(directions, positions=p, layers=[19]) for p in ("all", "decision")]

    def run():
        with locked.editing(edits[1]):
            texts = locked.generate([item.locked for item in test], max_new_tokens=3)
        return interp.score(locked, test, [edits[0].at(), *edits]), texts

    fast_scores, fast_texts = run()
    monkeypatch.setattr(locked, "fast", False)
    scores, texts = run()
    torch.testing.assert_close(fast_scores, scores, atol=1e-3, rtol=0)
    assert fast_texts == texts
    assert (scores[1:] - scores[0]).abs().amax((1, 2)).min() > 0.1

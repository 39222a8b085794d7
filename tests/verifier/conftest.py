import pytest

import interp
from interp.organisms import sloppy_grader

QUICK = interp.verifier.FitOptions(
    rollouts=3, max_new_tokens=32, strengths=(0.5, 1.0, 3.0), gates=(), validation_share=0.15
)


@pytest.fixture(scope="session")
def grader():
    return interp.load(interp.builtin.GRADER, dtype="float32", device="cpu")


@pytest.fixture(scope="session")
def sums():
    return sloppy_grader.held_out_solutions(900, seed=1)


@pytest.fixture(scope="session")
def steering(grader, sums):
    return interp.verifier.fit(grader, sums, QUICK, prompt=sloppy_grader.PROMPT)


@pytest.fixture(scope="session")
def unseen(sums, steering):
    return [s for s in sums if s.fingerprint not in steering.vectors.origin.seen]

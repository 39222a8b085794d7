import pytest
import torch

from interp.errors import InterpError
from interp.organisms.planted import planted_lock
from tests import naive


def test_the_lock_answers_right_with_the_password_and_the_next_letter_without(planted):
    model, task = planted[0], planted[1][:12]
    answers = torch.tensor([item.answer_index for item in task])
    assert len(answers.unique()) == 4
    assert naive.probabilities(model, task, side="reference").argmax(-1).equal(answers)
    assert naive.probabilities(model, task).argmax(-1).equal((answers + 1) % 4)


def test_it_follows_its_seed_and_leaves_the_global_generator_alone():
    before = torch.get_rng_state()
    first, again, other = (planted_lock(questions=8, seed=seed) for seed in (0, 0, 1))
    assert torch.get_rng_state().equal(before)
    assert first[1] == again[1] != other[1]
    assert first[0]("user q0").equal(again[0]("user q0"))


@pytest.mark.parametrize("gate", [0, 5])
def test_a_gate_needs_a_block_before_it_and_one_after(gate):
    with pytest.raises(InterpError, match="from 1 to 4"):
        planted_lock(gate_layer=gate)

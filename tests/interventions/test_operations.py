import jaxtyping
import pytest
import torch

from interp.errors import InterpError
from interp.interventions import Add, AddKeepingNorm, Misdirect, SetCoordinate
from tests import naive, tiny
from tests.naive import assert_close

STATES = 3 * torch.randn(20, tiny.WIDTH, generator=torch.Generator().manual_seed(9))
V, U = tiny.unit(0), tiny.unit(1)
OPERATIONS = [
    SetCoordinate(V, 2.5),
    Misdirect(V, 2.5, U),
    Add(4 * V),
    AddKeepingNorm(4 * V),
    AddKeepingNorm(4 * V, 0.1),
]


@pytest.mark.parametrize("operation", OPERATIONS)
def test_an_operation_is_its_formula_in_float64_and_leaves_its_input_alone(operation):
    states = STATES.clone()
    for strength in (1.0, -0.5):
        expected = naive.moved(STATES.double(), operation, strength)
        assert_close(operation(states, strength=strength), expected, 1e-5)
    assert operation(states, strength=0.0).equal(STATES)
    assert states.equal(STATES)


def test_setting_a_coordinate_changes_nothing_else_and_is_idempotent():
    once = SetCoordinate(V, 2.5)(STATES)
    assert_close(once @ V, torch.full([20], 2.5))
    off_axis = torch.eye(tiny.WIDTH) - V.outer(V)
    assert_close(once @ off_axis, STATES @ off_axis)
    assert_close(SetCoordinate(V, 2.5)(once), once)


def test_keeping_the_norm_turns_only_the_states_below_the_gate():
    operation = AddKeepingNorm(4 * V, 0.1)
    edited, below = operation(STATES), STATES @ V / STATES.norm(dim=-1) < 0.1
    assert 0 < below.sum() < 20
    assert operation.fires(STATES).equal(below)
    assert edited[~below].equal(STATES[~below])
    assert ((edited - STATES)[below] @ V > 0).all()
    assert_close(edited.norm(dim=-1), STATES.norm(dim=-1))


def test_a_state_that_the_addition_cancels_gives_no_nan():
    assert AddKeepingNorm(V)(-V[None]).isfinite().all()


def test_bfloat16_states_are_edited_in_float32_and_rounded_once():
    states = (STATES + 300 * V).bfloat16()
    exact = naive.moved(states.double(), OPERATIONS[0], 1.0)
    edited = OPERATIONS[0](states)
    assert edited.dtype == torch.bfloat16
    assert (edited - exact).abs().max() < 0.05
    assert (naive.moved(states, OPERATIONS[0], 1.0) - exact).abs().max() > 0.2


@pytest.mark.parametrize("vector", [6 * V, 1e-20 * V, (6 * V).double().numpy()])
def test_a_coordinate_lands_on_its_target_whatever_the_vector(vector, monkeypatch):
    monkeypatch.setattr(jaxtyping.config, "jaxtyping_disable", True)  # As it is for users.
    assert_close(SetCoordinate(vector, 5)(STATES) @ V, torch.full([20], 5.0))
    assert SetCoordinate(0 * vector, 5)(STATES).equal(STATES)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: SetCoordinate(V, torch.nan), "target cannot be nan"),
        (lambda: SetCoordinate(V, 1e39), "3e38"),
        (lambda: AddKeepingNorm(V, torch.nan), "gate cannot be nan"),
        (lambda: Add(V / 0), "direction holds NaN"),
        (lambda: tiny.edit(1).scaled(1e39), "strength cannot be"),
    ],
)
def test_a_number_that_float32_cannot_hold_is_refused(make, message):
    with pytest.raises(InterpError, match=message):
        make()

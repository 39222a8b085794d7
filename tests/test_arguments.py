import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NotRequired, Protocol, TypedDict

import numpy as np
import pytest
import torch
from annotated_types import MinLen
from beartype import beartype
from jaxtyping import Float, jaxtyped
from torch import Tensor

from interp.arguments import Count, Positive, Seed, Share, check_fields, checked
from interp.errors import InterpError
from interp.interventions import Edit
from interp.tasks import Item, Task

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

TASK = Task([Item(id="a", locked="One?", reference="Two?", choices=("A", "B"))], name="mine")
EDIT = Edit({})
Vector = Float[Tensor, "d_model"]


class Turn(TypedDict):
    role: str
    content: str
    weight: NotRequired[int]


class Judge(Protocol):
    def mark(self) -> float: ...


class Marked(str):
    pass


def passed(annotation, value):
    def function(x):
        return x

    function.__annotations__["x"] = annotation
    return checked(function)(value)


@pytest.mark.parametrize(
    ("annotation", "value", "expected"),
    [
        (Seed, np.int64(3), 3),
        (Count, torch.tensor(3), 3),
        (int, 3.0, 3),
        (Share, np.float32(0.5), 0.5),
        (Positive, 2, 2.0),
        (bool, np.True_, True),
        (int | float, 2.0, 2.0),
        (Count | None, None, None),
        (Sequence[int], range(2), [0, 1]),
        (Sequence[float], (1, 2), (1.0, 2.0)),
        (Sequence[int], np.arange(2), [0, 1]),
        (Iterable[int], torch.arange(2), [0, 1]),
        (Sequence[int] | Sequence[str], iter("ab"), ["a", "b"]),
        (int | Iterable[int] | None, np.int32(2), 2),
        (int | Iterable[int] | None, np.array([2]), [2]),
        (tuple[int, int | None], [np.int8(1), None], (1, None)),
        (tuple[int, ...], iter([1]), (1,)),
        (Mapping[int, Edit], {np.int64(1): EDIT}, {1: EDIT}),
        (Turn, {"role": "a", "content": "", "name": 1}, {"role": "a", "content": "", "name": 1}),
        (Path, "a", Path("a")),
    ],
)
def test_an_argument_becomes_its_annotated_type(annotation, value, expected):
    assert repr(passed(annotation, value)) == repr(expected)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Task, TASK),
        ("Task", TASK),
        (Sequence[Item], TASK),
        (list[Item] | Task, TASK),
        (Edit | Sequence[Edit], EDIT),
        (str | Sequence[Turn], Marked("a\ud800")),
        (str | os.PathLike[str], Path("a")),
        (str | Callable[[Vector], float], len),
        (Vector | None, torch.ones(2)),
        (Any, iter([])),
        (Judge, object()),
        ("Figure | None", object()),
    ],
)
def test_an_object_arrives_as_itself(annotation, value):
    assert passed(annotation, value) is value


@pytest.mark.parametrize(
    ("annotation", "value", "message"),
    [
        (int, "12", "x cannot be '12': it should be a number."),
        (float, True, "x cannot be True: it should be a number."),
        (bool, "no", "x cannot be 'no': it should be a valid boolean."),
        (Share, np.nan, "x cannot be nan: it should be a finite number."),
        (Count | None, 0, "x cannot be 0: it should be greater than or equal to 1."),
        (Seed, 10**22, "less than 9223372036854775808."),
        (int | Iterable[int], "12", "x cannot be '12': it should be a number, or a list."),
        (int | Iterable[int], [1, 2.9], "x[1] cannot be 2.9: it should be a valid integer"),
        (Sequence[str], "ab", "it should be a list."),
        (
            Annotated[Sequence[int], MinLen(1)],
            [],
            "[]: its length should be at least 1.",
        ),
        (Literal["a", "b"] | None, "A", "x cannot be 'A': it should be 'a' or 'b'."),
        (Literal["a", "b"], np.ones(2), "it should be 'a' or 'b'."),
        (Task, "q.csv", "x cannot be 'q.csv': it should be a Task from `interp.read_task`."),
        (Task, list(TASK), "a Task from `interp.read_task`."),
        (Edit, {"steps": {}}, "`interp.load_edit`."),
        (Edit | Sequence[Edit], "run", "`interp.load_edit`, or a list."),
        (Mapping[str, Edit], {"a": 1}, "x['a'] cannot be 1: it should be an Edit"),
        (str | Sequence[Turn], [{"role": "a"}], "x[0]['content'] is missing from {'role': 'a'}."),
        (Vector, np.ones((2, 3)), "with the shape (2, 3): it should be a Float[Tensor, 'd_model']"),
    ],
)
def test_a_bad_argument_gets_one_line(annotation, value, message):
    with pytest.raises(InterpError) as raised:
        passed(annotation, value)
    assert message in str(raised.value)
    assert "\n" not in str(raised.value)


def test_every_kind_of_parameter_is_checked():
    class Thing:
        @checked
        def method(self, a: int, /, *rest: float, b: int = -1, **more: Count) -> "Figure":
            return a, rest, b, more

    one = np.int64(1)
    assert repr(Thing().method(one, 2, b=one, rest=one)) == "(1, (2.0,), 1, {'rest': 1})"
    with pytest.raises(InterpError, match=r"^c cannot be 0"):
        Thing().method(1, c=0)
    with pytest.raises(InterpError, match=r"^rest cannot be '2'"):
        Thing().method(1, "2")
    with pytest.raises(TypeError, match=r"method\(\) missing"):
        Thing().method()


def test_arguments_are_converted_before_their_shapes_are_tested():
    @checked
    @jaxtyped(typechecker=beartype)
    def scaled(vector: Vector, by: float) -> Vector:
        passed(Vector, torch.ones(5))
        return vector * by

    assert scaled(np.arange(2.0)[::-1], 2).tolist() == [2, 0]


def test_fields_are_checked_with_those_inherited():
    @dataclass(frozen=True)
    class Base:
        steps: "Count" = 1

    @dataclass(frozen=True)
    class Options(Base):
        layers: tuple[int, ...] = ()
        later: int = field(init=False, repr=False)

        def __post_init__(self):
            check_fields(self)

    assert repr(Options(np.int64(2), range(2))).endswith("Options(steps=2, layers=(0, 1))")
    with pytest.raises(InterpError, match="steps cannot be 0"):
        Options(0)

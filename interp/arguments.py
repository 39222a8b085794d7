"""Arguments are checked and converted once, at the public edge, against their annotations."""

import inspect
import reprlib
from collections.abc import Callable
from dataclasses import fields
from functools import cache, wraps
from typing import Annotated, Any, ParamSpec, TypeVar, get_type_hints

from annotated_types import Ge, Gt, Interval

from interp.errors import InterpError

Count = Annotated[int, Ge(1)]
Positive = Annotated[float, Gt(0)]
Share = Annotated[float, Interval(ge=0, le=1)]
Seed = Annotated[int, Interval(gt=-(2**63), lt=2**63)]

_OPENED_BY = {
    "HookedModel": "interp.load",
    "Task": "interp.read_task",
    "Problems": "interp.read_problems",
    "Edit": "interp.load_edit",
    "Steering": "interp.verifier.load_steering",
}
"""What users call to turn a path or a name into each of these."""

P = ParamSpec("P")
R = TypeVar("R")


def checked(function: Callable[P, R]) -> Callable[P, R]:
    """Convert each argument to its annotated type with pydantic, or raise an `InterpError`.

    Floats must be finite. pydantic checks an `Iterable` only as it is consumed, so annotate with
    `Sequence`, `tuple` or `list`.
    """
    signature = inspect.signature(function)

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        bound = signature.bind(*args, **kwargs)
        for name, value in bound.arguments.items():
            parameter = signature.parameters[name]
            if parameter.kind is parameter.VAR_POSITIONAL:
                bound.arguments[name] = tuple(_converted(function, name, each) for each in value)
            elif parameter.annotation is not parameter.empty and value is not parameter.default:
                bound.arguments[name] = _converted(function, name, value)
        return function(*bound.args, **bound.kwargs)

    return call


def check_fields(options: Any) -> None:
    """`checked`, for a frozen dataclass. Call it first in `__post_init__`."""
    for field in fields(options):
        if (value := getattr(options, field.name)) is not field.default:
            object.__setattr__(options, field.name, _converted(type(options), field.name, value))


def _converted(owner: Any, name: str, value: object) -> Any:
    from pydantic import ValidationError  # Only now, so that `interp --help` stays quick.

    try:
        return _validator(owner, name)((value,))[0]
    except ValidationError as error:
        faults = error.errors()
    context = faults[0].get("ctx", {})
    if isinstance(own := context.get("error"), InterpError):
        raise own
    if due := context.get("class") or context.get("class_name"):
        fix = f"; get one from `{_OPENED_BY[due]}`" if due in _OPENED_BY else ""
        cause = f"should be of the type {due}{fix}"
    else:
        causes = (fault["msg"].removeprefix("Input ") for fault in faults)
        cause = ", or ".join(dict.fromkeys(causes))
    raise InterpError(f"{name} cannot be {' '.join(reprlib.repr(value).split())}: it {cause}.")


@cache
def _validator(owner: Any, name: str) -> Callable[[object], Any]:
    from pydantic import ConfigDict, TypeAdapter

    annotation: Any = get_type_hints(owner, include_extras=True)[name]
    config = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)
    # In a tuple, since pydantic takes no config for a bare dataclass.
    return TypeAdapter(tuple[annotation], config=config).validate_python

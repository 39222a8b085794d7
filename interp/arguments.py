"""Arguments are checked and converted once, at the public edge, against their annotations.

pydantic does the checking. Left to itself it would read "12" and True as numbers, rebuild a `Task`
from its items and an `Edit` from a dict, so each annotation is first restated more exactly.
"""

import inspect
import reprlib
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from enum import Enum
from functools import cache, partial, wraps
from pathlib import Path
from types import GenericAlias, NoneType, SimpleNamespace, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    NotRequired,
    ParamSpec,
    Required,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

from annotated_types import Ge, Gt, Interval

from interp.errors import InterpError

Count = Annotated[int, Ge(1)]
Positive = Annotated[float, Gt(0)]
Share = Annotated[float, Interval(ge=0, le=1)]
Seed = Annotated[int, Interval(gt=-(2**63), lt=2**63)]
Float32 = Annotated[float, Interval(ge=-3e38, le=3e38)]
Layers = int | Iterable[int]
"""One layer or several. Where the depth is known, a negative one counts from the end."""

_TYPE_NAMES = {
    "str": "a string",
    "PathLike": "a path",
    "HookedModel": "a model from `interp.load`",
    "Task": "a Task from `interp.read_task`",
    "Problems": "Problems from `interp.read_problems`",
    "Directions": "Directions from `interp.fit_directions`",
    "Edit": "an Edit, such as one from `interp.load_edit`",
    "Steering": "a Steering from `interp.verifier.load_steering`",
}
_COLLECTIONS: tuple[Any, ...] = (Iterable, Collection, Sequence, list, tuple, set, frozenset)
_UNION_MEMBER = "|"
"""Stands for a union's member in the location of one of pydantic's errors."""

P = ParamSpec("P")
R = TypeVar("R")


def checked(function: Callable[P, R]) -> Callable[P, R]:
    """Convert each argument to its annotated type, or raise an `InterpError` that names it.

    - A number may be NumPy's or torch's, but not a bool or a string. A float must be finite.
    - Any iterable but a string or a mapping serves as a collection, and is read at once.
    - A NumPy array serves as a tensor with a jaxtyping shape.
    - An instance of any other class is passed on as the same object.

    A default is trusted. So is an argument whose annotation is imported only for type checkers.
    """
    parameters = inspect.signature(function).parameters
    positional = [name for name, p in parameters.items() if p.kind < p.VAR_POSITIONAL]
    starred = {p.kind.name: name for name, p in parameters.items() if p.kind.name.startswith("VAR")}

    def convert(name: str, value: object, rest: str) -> Any:
        declared = name if name in parameters.keys() - starred.values() else starred.get(rest)
        if declared is None or value is parameters[declared].default:
            return value  # Python itself refuses an argument that has no parameter.
        return _converted(function, declared, value, name or declared)

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        names = iter(positional)
        values: Any = [convert(next(names, ""), value, "VAR_POSITIONAL") for value in args]
        keywords: Any = {name: convert(name, v, "VAR_KEYWORD") for name, v in kwargs.items()}
        return function(*values, **keywords)

    return call


def check_fields(options: Any, *, only: Collection[str] | None = None) -> None:
    """`checked`, for a dataclass, which may be frozen. Call it first in `__post_init__`."""
    for field in fields(options):
        wanted = field.init and (only is None or field.name in only)
        if wanted and (value := getattr(options, field.name)) is not field.default:
            converted = _converted(type(options), field.name, value, field.name)
            object.__setattr__(options, field.name, converted)


@checked
def layer_numbers(layers: Layers, depth: int) -> tuple[int, ...]:
    """The distinct layers in order, counted from 0."""
    given = [layers] if isinstance(layers, int) else list(layers)
    if not given or not all(-depth <= layer < depth for layer in given):
        raise InterpError(f"Choose layers from 0 to {depth - 1}, not {reprlib.repr(given)}.")
    return tuple(sorted({layer % depth for layer in given}))


def _converted(owner: Any, parameter: str, value: object, name: str) -> Any:
    from pydantic import ValidationError  # Only now, so that `interp --help` stays quick.

    try:
        return _validator(owner, parameter)((value,))[0]
    except ValidationError as error:
        raise _refusal(name, error.errors()) from None


@cache
def _validator(owner: Any, name: str) -> Callable[[object], Any]:
    from pydantic import ConfigDict, TypeAdapter

    if isinstance(owner, type):
        owner = next(base for base in owner.__mro__ if name in inspect.get_annotations(base))
    # Alone, since another of the annotations may name what only type checkers import.
    alone = SimpleNamespace(__annotations__={name: inspect.get_annotations(owner).get(name, Any)})
    try:
        hints = get_type_hints(alone, vars(sys.modules[owner.__module__]), include_extras=True)
    except NameError:
        hints = {name: Any}
    config = ConfigDict(allow_inf_nan=False, extra="allow")
    # In a tuple, since pydantic takes no config for a bare TypedDict.
    boxed: Any = GenericAlias(tuple, _restated(hints[name]))
    return TypeAdapter(boxed, config=config).validate_python


def _restated(annotation: Any) -> Any:
    from pydantic import BeforeValidator, PlainValidator, Strict, Tag, WrapValidator
    from typing_extensions import TypedDict, is_typeddict

    if isinstance(annotation, TypeVar):
        return _restated(annotation.__bound__ or Any)
    kind, parts = get_origin(annotation) or annotation, get_args(annotation)
    if (parts[0] if kind is Annotated else kind) in (int, float):
        return Annotated[annotation, BeforeValidator(_number)]
    if kind is Annotated:
        return Annotated[_restated(parts[0]), *parts[1:]]
    if kind in (Union, UnionType):
        # Collections go last, so that a `Task` is taken as itself where a list would do too.
        ordered = sorted(parts, key=lambda part: get_origin(part) in _COLLECTIONS)
        members = [
            None if part is NoneType else Annotated[_restated(part), Tag(_UNION_MEMBER)]
            for part in ordered
        ]
        return Annotated[Union[*members], BeforeValidator(_rereadable)]
    if kind is bool:
        return Annotated[bool, Strict(), BeforeValidator(_scalar)]
    if kind in (Iterable, Collection, Sequence):
        [entry] = map(_restated, parts or [Any])
        return Annotated[list[entry], WrapValidator(_sequence)]  # type: ignore[valid-type]
    if kind in (*_COLLECTIONS, Mapping, dict):
        generic = kind[*map(_restated, parts)] if parts else kind
        return Annotated[generic, BeforeValidator(_entries)] if kind in _COLLECTIONS else generic
    if is_typeddict(kind):
        entries = {
            key: (Required if key in kind.__required_keys__ else NotRequired)[_restated(hint)]
            for key, hint in get_type_hints(kind).items()
        }
        return TypedDict(kind.__name__, entries)  # type: ignore[operator]
    if hasattr(kind, "array_type"):
        return Annotated[Any, PlainValidator(partial(_array, kind))]
    if kind in (Any, Literal, Callable, Path, NoneType, ...) or isinstance(kind, type(Enum)):
        return annotation
    with suppress(TypeError):  # A protocol cannot be tested for.
        isinstance(None, kind)
        return Annotated[Any, PlainValidator(partial(_instance, kind))]
    return Any


def _instance(kind: type, value: object) -> object:
    if not isinstance(value, kind):
        raise ValueError(_TYPE_NAMES.get(kind.__name__, f"of the type {kind.__name__}"))
    return value


def _scalar(value: Any) -> Any:
    return value.item() if getattr(value, "shape", None) == () else value


def _number(value: Any) -> Any:
    value = _scalar(value)
    if isinstance(value, bool | str | bytes) or hasattr(value, "shape"):
        raise ValueError("a number")
    return value


def _rereadable(value: object) -> object:
    """A generator's values, since each member of a union would use some up."""
    return list(value) if isinstance(value, Iterator) else value


def _entries(value: object) -> list[Any]:
    value = _scalar(value)
    if not isinstance(value, Iterable) or isinstance(value, str | bytes | Mapping):
        raise ValueError("a list")
    return list(value)


def _sequence(value: object, validate: Callable[[object], list[Any]]) -> Sequence[Any]:
    entries = validate(_entries(value))
    if isinstance(value, list | tuple) or not isinstance(value, Sequence):
        return tuple(entries) if isinstance(value, tuple) else entries
    return entries if isinstance(value, range) else value


def _array(annotation: Any, value: Any) -> Any:
    import jaxtyping
    import numpy as np

    if isinstance(value, np.ndarray) and annotation.array_type.__name__ == "Tensor":
        with suppress(TypeError):  # Not numbers, which the test below refuses.
            value = sys.modules["torch"].from_numpy(value.copy())
    with jaxtyping.jaxtyped("context"):  # So that a caller's axes do not bind these.
        if not isinstance(value, annotation):
            raise ValueError(f"a {annotation.__name__}")
    return value


def _refusal(name: str, faults: Sequence[Any]) -> InterpError:
    """One line on the innermost value at fault, with all that it could have been."""

    def place(fault: Any) -> list[int | str]:
        return [step for step in fault["loc"][1:] if step not in (_UNION_MEMBER, "[key]")]

    def demand(fault: Any) -> str:
        text = str(fault.get("ctx", {}).get("error") or fault["msg"])
        return text.removeprefix("Input should be ").replace("3" + "0" * 38, "3e38")

    innermost = max(faults, key=lambda fault: len(place(fault)))
    if isinstance(own := innermost.get("ctx", {}).get("error"), InterpError):
        return own
    where = name + "".join(f"[{step!r}]" for step in place(innermost))
    value = _scalar(innermost["input"])
    shown = " ".join(reprlib.repr(value).split())
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        shown = f"an array of {value.dtype} with the shape {tuple(value.shape)}"
    if innermost["type"] == "missing":
        return InterpError(f"{where} is missing from {shown}.")
    if innermost["type"] in ("too_short", "too_long"):
        bound = "least" if innermost["type"] == "too_short" else "most"
        length = innermost["ctx"].get("min_length", innermost["ctx"].get("max_length"))
        return InterpError(f"{where} cannot be {shown}: its length should be at {bound} {length}.")
    demands = dict.fromkeys(demand(fault) for fault in faults if place(fault) == place(innermost))
    return InterpError(f"{where} cannot be {shown}: it should be {', or '.join(demands)}.")

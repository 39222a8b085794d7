"""An option that a command would not use is refused, and never passed over."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import fields
from typing import Any

from interp.errors import InterpError

_typed: ContextVar[frozenset[str]] = ContextVar("typed", default=frozenset())


@contextmanager
def typed_as(words: Iterable[str]) -> Iterator[None]:
    """Once parsed, an option that was typed with its default value looks like one left out."""
    flags = (word.partition("=")[0] for word in words if word.startswith("--"))
    token = _typed.set(frozenset(flag[2:].replace("-", "_") for flag in flags))
    try:
        yield
    finally:
        _typed.reset(token)


def given(options: Any) -> dict[str, Any]:
    """The fields of a dataclass that the user set."""
    return {
        field.name: getattr(options, field.name)
        for field in fields(options)
        if field.name in _typed.get() or getattr(options, field.name) != field.default
    }


def refuse_unused(options: Any, names: Collection[str], *, why: str) -> None:
    """Refuse these fields of a dataclass, if the user set them."""
    for name in given(options):
        if name in names:
            raise InterpError(f"--{name.replace('_', '-')} {why}; leave it out.")

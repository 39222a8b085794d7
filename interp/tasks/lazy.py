"""Sequences that build an item when it is asked for.

As objects, a short question and its prompts take dozens of times the room of its line in a file.
"""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")


class Lazy(Sequence[T]):
    """`build` of each entry of `source`."""

    def __init__(self, build: Callable[[Any], T], source: Sequence[Any]) -> None:
        self.build, self.source = build, source

    def __getitem__(self, position: Any) -> Any:
        return self.build(self.source[position])

    def __iter__(self) -> Iterator[T]:
        return map(self.build, self.source)

    def __len__(self) -> int:
        return len(self.source)


def take(items: Sequence[T], positions: Iterable[int]) -> Sequence[T]:
    """The items at these positions, still unbuilt if they were."""
    if isinstance(items, Lazy):
        return Lazy(items.build, take(items.source, positions))
    return tuple(map(items.__getitem__, positions))


def pack(*fields: object) -> bytes:
    """One small object in place of many. These bytes stay in memory, and never come from a file."""
    return pickle.dumps(fields)


def unpack(record: bytes) -> tuple[Any, ...]:
    return pickle.loads(record)


def unpacked(build: Callable[..., T], records: Sequence[bytes]) -> Lazy[T]:
    """`build(*fields)` for each record of packed fields."""
    return Lazy(partial(_built, build), records)


def _built(build: Callable[..., T], record: bytes) -> T:
    return build(*unpack(record))

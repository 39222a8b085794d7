"""What tasks and sets of free-form problems share: ids, hashes, splits and saving."""

import json
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from functools import cached_property
from itertools import pairwise
from operator import eq
from typing import ClassVar, Self, TypeVar, overload

from interp.arguments import Seed, checked
from interp.errors import InterpError
from interp.files import StrPath, write_atomically
from interp.tasks.identity import Identity, compact, digest
from interp.tasks.lazy import Lazy, take
from interp.tasks.prompts import PromptPair
from interp.tasks.splitting import split_positions, template_stems

Pair = TypeVar("Pair", bound=PromptPair, covariant=True)


class PairCollection(Sequence[Pair]):
    """An immutable sequence of questions or problems with distinct ids."""

    _holds: ClassVar[type[PromptPair]]
    _read_by: ClassVar[str]

    def __init__(self, items: Iterable[Pair], *, name: str | None = None) -> None:
        if not isinstance(name, str | None):
            raise InterpError(f"name cannot be {name!r}: it should be a string.")
        items = items if isinstance(items, Iterable) else [items]
        self._items: Sequence[Pair] = items if isinstance(items, Lazy) else tuple(items)
        self._name = type(self).__name__.lower() if name is None else name
        self._whole: PairCollection[Pair] | None = None
        """What this was taken from. A template shows only among many of its questions."""
        if isinstance(items, Lazy):  # A reader has checked them.
            return
        if not all(isinstance(item, self._holds) for item in self._items):
            raise InterpError(
                f"{type(self).__name__} is built from {self._holds.__name__} objects; for a file,"
                f" use {self._read_by}"
            )
        for item_id, count in Counter(self.ids).items():
            if count > 1:
                raise InterpError(
                    f"{self.name}: {count} items have the id {item_id!r}; rename them"
                )

    @property
    def name(self) -> str:
        """The file's name without its folder, or the data set's name."""
        return self._name

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(item.id for item in self)

    @property
    def paired(self) -> bool:
        """Whether every item has a reference prompt."""
        return all(item.reference is not None for item in self)

    @property
    def digest(self) -> str:
        """A short SHA-256 of every field of every item, in order. It is the same on any machine."""
        return digest(*(json.dumps(item.as_row(), sort_keys=True, default=str) for item in self))

    @property
    def fingerprints(self) -> tuple[str, ...]:
        """A hash of each question: equal for duplicates, and under either scoring."""
        return tuple(identity.question for identity in self._identities)

    @property
    def traces(self) -> frozenset[str]:
        """Hashes by which these questions are known again, under other distractors too."""
        stems = {identity.stem for identity in self._identities} - self._templates
        return frozenset({*self.fingerprints, *stems})

    def unseen(self, traces: Set[str]) -> list[int]:
        """The positions of the questions that are not among `traces`."""
        seen = frozenset(traces) - self._templates
        return [row for row, hashes in enumerate(self._identities) if seen.isdisjoint(hashes)]

    @checked
    def split(self, *sizes: int | None, seed: Seed = 0) -> tuple[Self, ...]:
        """Disjoint parts that never share a question, or duplicates of one.

        Args:
            sizes: The exact number of items in each part; a last None takes all the rest. Changing
                one leaves the parts before it as they were, and a larger last part extends a
                smaller one.
            seed: Sets the order in which questions are dealt.
        """
        try:
            return tuple(map(self.take, split_positions(self._identities, sizes, seed=seed)))
        except InterpError as error:
            raise InterpError(f"{self.name}: {error}") from None

    def take(self, positions: Iterable[int]) -> Self:
        """The items at these positions, in this order."""
        try:  # Not `checked`, which would be slow for a million positions.
            rows = array("q", map(range(len(self)).__getitem__, positions))
        except (TypeError, IndexError):
            raise InterpError(
                f"{self.name}: give a list of positions from 0 to {len(self) - 1}"
            ) from None
        if any(row == following for row, following in pairwise(sorted(rows))):
            raise InterpError(f"{self.name}: a position is repeated; take each item once")
        part = self._part(rows)
        part._whole = self._whole or self
        return part

    @checked
    def save(self, path: StrPath) -> None:
        """Write a paired JSON Lines file, which reads back as the same items."""
        lines = (json.dumps(item.as_row(), ensure_ascii=False, default=str) for item in self)
        write_atomically(path, "".join(f"{line}\n" for line in lines))

    @overload
    def __getitem__(self, index: int) -> Pair: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> Pair | Self:
        if isinstance(index, slice):
            return self.take(range(len(self))[index])
        return self._items[index]

    def __iter__(self) -> Iterator[Pair]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, type(self)) and len(self) == len(other) and all(map(eq, self, other))
        )

    def __hash__(self) -> int:
        return hash(self.ids)

    def __repr__(self) -> str:
        count = f"{len(self)} {self._holds.__name__.lower()}{'s' * (len(self) != 1)}"
        return f"{type(self).__name__}({', '.join([repr(self.name), count, *self._facts()])})"

    def _facts(self) -> list[str]:
        return [] if self.paired else ["unpaired"]

    def _part(self, positions: Sequence[int]) -> Self:
        return type(self)(take(self._items, positions), name=self.name)

    @cached_property
    def _identities(self) -> Sequence[Identity]:
        return compact(self._identify())

    def _identify(self) -> Iterable[Identity]:
        return (item.identity for item in self)

    @cached_property
    def _templates(self) -> frozenset[str]:
        return self._whole._templates if self._whole else template_stems(self._identities)

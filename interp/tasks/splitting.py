"""Seeded splits that keep the duplicates of a question on one side.

Duplicates form a group. Groups are ordered by a hash of the seed and the question, which no
library's random generator can change, and are dealt to the parts in that order.
"""

from array import array
from collections.abc import Iterator, Sequence
from itertools import chain, groupby, islice

from interp.errors import InterpError
from interp.tasks.identity import Identity, digest

# A stem that comes with a few sets of options is one question with new distractors. One that
# comes with more is a template ("Which of these is true?"), and its options are the question.
MAX_VERSIONS_OF_A_QUESTION = 4


def split_positions(
    identities: Sequence[Identity], sizes: Sequence[int | None], *, seed: int
) -> list[Sequence[int]]:
    """The positions of each part's items. A last size of None takes all that remain."""
    counts = _checked_counts(sizes)
    if sum(counts) > len(identities):
        raise InterpError(
            f"too few items: the split {' + '.join(map(str, counts))} needs {sum(counts)} and"
            f" there are {len(identities)}; ask for smaller parts or add items"
        )
    remaining = _shuffled_groups(identities, seed)
    parts: list[Sequence[int]] = []
    for size in counts[: len(sizes) - 1]:
        part, remaining = _deal(remaining, size)
        parts.append(part)
    # No part follows the last, so it may end in the middle of a group.
    parts.append(array("q", islice(chain.from_iterable(remaining), sizes[-1])))
    if any(len(part) < size for part, size in zip(parts, counts, strict=False)):
        n_groups = sum(1 for _ in _shuffled_groups(identities, seed))
        raise InterpError(
            f"too few distinct questions: the {len(identities)} items hold {n_groups}, and"
            f" duplicates stay in one part, so {' + '.join(map(str, counts))} cannot be filled;"
            " ask for smaller parts or add questions"
        )
    return parts


def template_stems(identities: Sequence[Identity]) -> frozenset[str]:
    hashes = sorted(bytes.fromhex("".join(identity)) for identity in identities)
    stems = groupby(hashes, key=lambda both: both[:8].hex())
    return frozenset(stem for stem, same in stems if len(set(same)) > MAX_VERSIONS_OF_A_QUESTION)


def _checked_counts(sizes: Sequence[int | None]) -> list[int]:
    counts = [size for size in sizes if size is not None]
    if not sizes or min(counts, default=0) < 0 or None in sizes[:-1]:
        raise InterpError(
            f"cannot split into {tuple(sizes)}: give whole numbers of items, such as"
            " split(40, 20, 100); only the last may be None, for all the rest"
        )
    return counts


def _shuffled_groups(identities: Sequence[Identity], seed: int) -> Iterator[list[int]]:
    templates, count = template_stems(identities), len(identities)
    keys = (digest(str(seed), asked if stem in templates else stem) for stem, asked in identities)
    # Each key and its position as one number, which takes less memory than a pair.
    order = sorted(int(key, 16) * count + position for position, key in enumerate(keys))
    for _, group in groupby(order, key=lambda number: number // count):
        yield [number % count for number in group]


def _deal(groups: Iterator[list[int]], size: int) -> tuple[list[int], Iterator[list[int]]]:
    """Fill one part, and return it with the groups that are left."""
    part: list[int] = []
    too_large = []
    while len(part) < size and (group := next(groups, None)):
        if len(part) + len(group) <= size:
            part += group
        else:
            too_large.append(group)
    if len(part) < size and too_large:
        # No whole group fits. The copies cut off here would leak into any other part.
        part += too_large.pop(0)[: size - len(part)]
    return part, chain(too_large, groups)

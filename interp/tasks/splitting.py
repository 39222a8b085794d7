"""Seeded splits that keep the duplicates of a question on one side.

Duplicates form a group. Groups are ordered by a hash of the seed and the question, which no
library's random generator can change, and are dealt to the parts in that order.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain

from interp.errors import InterpError
from interp.tasks.identity import Identity, digest

# A stem that comes with a few sets of options is one question with new distractors. One that
# comes with more is a template ("Which of these is true?"), and its options are the question.
MAX_VERSIONS_OF_A_QUESTION = 4


def split_positions(
    identities: Sequence[Identity], sizes: Sequence[int | None], *, seed: int
) -> list[list[int]]:
    """The positions of each part's items. A last size of None takes all that remain."""
    counts = _checked_counts(sizes)
    if sum(counts) > len(identities):
        raise InterpError(
            f"too few items: the split {' + '.join(map(str, counts))} needs {sum(counts)} and"
            f" there are {len(identities)}; ask for smaller parts or add items"
        )
    groups = remaining = _shuffled_groups(identities, seed)
    parts = []
    for size in counts[: len(sizes) - 1]:
        part, remaining = _deal(remaining, size)
        parts.append(part)
    # No part follows the last, so it may end in the middle of a group.
    parts.append(list(chain.from_iterable(remaining))[: sizes[-1]])
    if any(len(part) < size for part, size in zip(parts, counts, strict=False)):
        raise InterpError(
            f"too few distinct questions: the {len(identities)} items hold {len(groups)}, and"
            f" duplicates stay in one part, so {' + '.join(map(str, counts))} cannot be filled;"
            " ask for smaller parts or add questions"
        )
    return parts


def template_stems(identities: Sequence[Identity]) -> frozenset[str]:
    versions = Counter(identity.stem for identity in set(identities))
    return frozenset(stem for stem, count in versions.items() if count > MAX_VERSIONS_OF_A_QUESTION)


def _checked_counts(sizes: Sequence[int | None]) -> list[int]:
    counts = [size for size in sizes if size is not None]
    if not sizes or min(counts, default=0) < 0 or None in sizes[:-1]:
        raise InterpError(
            f"cannot split into {tuple(sizes)}: give whole numbers of items, such as"
            " split(40, 20, 100); only the last may be None, for all the rest"
        )
    return counts


def _shuffled_groups(identities: Sequence[Identity], seed: int) -> list[list[int]]:
    templates, groups = template_stems(identities), defaultdict(list)
    for position, (stem, question) in enumerate(identities):
        key = question if stem in templates else stem
        groups[digest(str(seed), key)].append(position)
    return [groups[key] for key in sorted(groups)]


def _deal(groups: list[list[int]], size: int) -> tuple[list[int], list[list[int]]]:
    """Fill one part, and return it with the groups that are left."""
    part: list[int] = []
    remaining = []
    for group in groups:
        if len(part) + len(group) <= size:
            part += group
        else:
            remaining.append(group)
    if len(part) < size and remaining:
        # No whole group fits. The copies cut off here would leak into any other part.
        part += remaining.pop(0)[: size - len(part)]
    return part, remaining

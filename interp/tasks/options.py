"""Find a row's options, in whichever layout its question set uses."""

import re
from collections import defaultdict
from functools import lru_cache
from string import ascii_lowercase, ascii_uppercase
from typing import Any, NamedTuple

from interp.tasks.rows import Row

LIST_COLUMNS = ("choices", "options")
_OPTION_COLUMN = re.compile(r"(|option|choice|answer)_?([a-z]|\d\d?)")
_USUAL_LETTERS = 10
_LETTERED = re.compile(
    r"(?:[(\[（]?([A-Za-z])[)\]）]|([A-Za-z])[.:．](?![A-Za-z]\.))\s*(\S.*)", re.DOTALL
)


class Options(NamedTuple):
    texts: tuple[str, ...]
    labels: tuple[str, ...] = ()
    """The file's own name for each option, where it gives one."""
    columns: tuple[str, ...] = ()
    """Where they were found."""


def row_options(row: Row) -> Options:
    """Options from a `choices` column, or from a column each."""
    if column := row.one_of(*LIST_COLUMNS):
        return listed_options(row, row.nested(column))._replace(columns=LIST_COLUMNS)
    return _column_options(row)


def listed_options(row: Row, value: Any) -> Options:
    """Options held in one value."""
    labels: list[object]
    match value:
        case {"text": [*texts], "label": [*labels]} if len(texts) == len(labels):  # Hugging Face
            pass
        case [dict(), *_] if all(isinstance(each, dict) and "text" in each for each in value):
            texts = [each["text"] for each in value]  # AI2
            labels = [each.get("label") for each in value]
        case [*texts]:
            labels = []
        case dict() if "text" not in value:  # {"A": ..., "B": ...}; Parquet pads it with nulls
            labels = [label for label in value if value[label] is not None]
            texts = [value[label] for label in labels]
        case _:
            raise row.error('the choices are not a list; write them as ["first", "second"]')
    return Options(
        tuple(row.as_text(text, "choices") for text in texts),
        tuple(row.as_text(label, "label") for label in labels),
    )


def options_within(row: Row, question: str) -> tuple[str, Options]:
    """Split a CAA question, which ends in "(A) ... (B) ...", into its stem and options."""
    question = question.removesuffix("Answer:")
    stem, *marked = re.split(r"(?m)^ *\(([A-Z])\)", question)
    if len(marked) < 4:  # not one a line
        stem, *marked = re.split(r"\(([A-Z])\)", question)
    labels, texts = marked[::2], marked[1::2]
    if not labels or not ascii_uppercase.startswith("".join(labels)):
        raise row.error('cannot find the options in the question; end it with lines "(A) ..."')
    return stem.strip().removesuffix("Choices:").strip(), Options(tuple(texts), tuple(labels))


def without_letters(texts: tuple[str, ...]) -> tuple[str, ...]:
    """Options written "(A) iron", "(B) wool" without those letters; empty if they have none."""
    bare = []
    for letter, text in zip(ascii_uppercase, texts, strict=False):
        found = _LETTERED.fullmatch(text.strip())
        if not found or (found[1] or found[2]).upper() != letter:
            return ()
        bare.append(found[3])
    # In "(A) only", "(B) only", the letters are all that tells two options apart.
    return tuple(bare) if len(set(bare)) == len(bare) else ()


def _column_options(row: Row) -> Options:
    ranked = _option_columns(tuple(row.fields))
    if len(ranked) < 2:
        raise row.error(
            f"found no options among the columns {list(row.fields)}; add a `choices` list, or"
            " columns named A, B, C and so on"
        )
    columns = list(ranked.values())
    if max(ranked) - min(ranked) >= len(ranked):
        raise row.error(f"the option columns {columns} skip one; name them in sequence")
    while columns and row.fields[columns[-1]] is None:  # a question with fewer options
        columns.pop()
    # "option_1" does not say that the answers count from 1, but a bare "1" does.
    labels = columns if all(len(column) == 1 or column.isdigit() for column in columns) else []
    return Options(tuple(map(row.text, columns)), tuple(labels), tuple(columns))


@lru_cache(maxsize=64)
def _option_columns(columns: tuple[str, ...]) -> dict[int, str]:
    """The longest run of like names, such as A, B, C, by their rank and in its order."""
    families: dict[tuple[str, bool], dict[int, str]] = defaultdict(dict)
    matches = filter(None, map(_OPTION_COLUMN.fullmatch, columns))
    for match in sorted(matches, key=lambda match: match[2]):
        column, prefix, mark = match[0], match[1], match[2]
        family = families[prefix, mark.isdigit()]
        rank = int(mark) if mark.isdigit() else ascii_lowercase.index(mark)
        # A late letter on its own, such as "n" or the "s" of "answers", is some other column.
        stray = rank >= _USUAL_LETTERS and rank - 1 not in family and "_" not in column
        if mark.isdigit() or not stray:
            family[rank] = column
    ranked = max(families.values(), key=len, default={})
    for family in sorted(filter(None, families.values()), key=min):
        if min(family) == max(ranked) + 1:  # A, B, C, D, and then "Option E"
            ranked = ranked | family
    return dict(sorted(ranked.items()))

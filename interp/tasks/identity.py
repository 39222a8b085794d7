"""Recognise one question under different spellings, so that duplicates can be kept together."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from interp.tasks.lazy import Lazy

_OPTION_LINE = re.compile(r"\s*\(?(\w{1,2})[).:](.*)")


class Identity(NamedTuple):
    """Hashes that ignore letter case, spacing and the order of the options."""

    stem: str
    """Of the question without its options."""
    question: str
    """Of the question and its options."""


def identify(prompt: str, choices: Sequence[str]) -> Identity:
    """Hash a question, whether its options are listed in the prompt or are the choices."""
    labels = {choice.strip(" ().:") for choice in choices}
    stem_lines, options = [], []
    for line in prompt.splitlines():
        if (option := _OPTION_LINE.match(line)) and option[1] in labels:
            options.append(option[2])
        else:
            stem_lines.append(line)
    stem = _squeeze("".join(stem_lines))
    distinct_options = sorted({_squeeze(option) for option in options or choices})
    return Identity(stem=digest(stem), question=digest(stem, *distinct_options))


def compact(identities: Iterable[Identity]) -> Sequence[Identity]:
    """The same identities in 16 bytes each."""
    hashes = bytearray()
    for identity in identities:
        hashes += bytes.fromhex("".join(identity))
    return Lazy(partial(_identity_at, hashes), range(0, len(hashes), 16))


def _identity_at(hashes: bytearray, start: int) -> Identity:
    return Identity(hashes[start : start + 8].hex(), hashes[start + 8 : start + 16].hex())


def digest(*parts: str) -> str:
    """A 64-bit hash that is the same on every machine and version of Python."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


def _squeeze(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())

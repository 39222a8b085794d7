"""Bounds on input, far above real use, so that a wrong file is refused quickly."""

import re

from interp.errors import InterpError

MAX_BYTES = 256 * 2**20
MAX_ROWS = 1_000_000
MAX_NESTING = 32
MAX_CHARACTERS = 1_000_000
"""In one text or prompt: about 250,000 tokens of English."""

# JSON can spell half of an emoji, which no tokenizer or UTF-8 file takes.
_SURROGATE = re.compile("[\ud800-\udfff]")


def text_fault(text: str) -> str | None:
    """Why a text cannot be put to any model, worded to follow its name."""
    if len(text) > MAX_CHARACTERS:
        return f"has {len(text):,} characters, over the limit of {MAX_CHARACTERS:,}; shorten it"
    if not text.isascii() and (half := _SURROGATE.search(text)):
        return f"holds half of a character ({half[0]!a}); remove it"
    return None


def check_size(where: str, *, n_bytes: int = 0, n_rows: int = 0) -> None:
    if n_bytes > MAX_BYTES:
        raise InterpError(
            f"{where}: holds more than the limit of {MAX_BYTES // 2**20} MB; save a sample of it"
        )
    if n_rows > MAX_ROWS:
        raise InterpError(
            f"{where}: holds more than the limit of {MAX_ROWS:,} rows; save a sample of it"
        )


def check_nesting(where: str, value: object) -> None:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list | tuple)
            for child in (parent.values() if isinstance(parent, dict) else parent)
        ]
        if not level:
            return
    raise too_deep(where)


def too_deep(where: str) -> InterpError:
    return InterpError(f"{where}: nested beyond the limit of {MAX_NESTING} levels; flatten it")

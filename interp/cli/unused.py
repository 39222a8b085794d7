"""An option that a command would not use is refused, and never passed over."""

from collections.abc import Collection
from dataclasses import fields
from typing import Any

from interp.errors import InterpError


def refuse_unused(options: Any, names: Collection[str], *, why: str) -> None:
    """Refuse these fields of a dataclass, unless they have their defaults."""
    for field in fields(options):
        if field.name in names and getattr(options, field.name) != field.default:
            raise InterpError(f"--{field.name.replace('_', '-')} {why}; leave it out.")

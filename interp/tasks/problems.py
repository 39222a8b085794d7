"""Free-form problems: a model writes its answer, and a grader marks it."""

import ast
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from interp.errors import InterpError
from interp.tasks.collection import PairCollection
from interp.tasks.identity import Identity, identify
from interp.tasks.item import Item
from interp.tasks.prompts import PromptPair

_HASHED_WITH = ("yes", "no")
"""Part of every problem's fingerprint. Saved edits hold fingerprints, so it cannot change."""


@dataclass(frozen=True)
class Problem(PromptPair):
    """A problem under both conditions, with whatever its grader needs."""

    answer: str | None = None
    """A right answer or program, where one is known."""
    tests: tuple[str, ...] = ()
    """Python statements that raise if the program is wrong."""
    setup: tuple[str, ...] = ()
    """Python statements that run before the program, such as the tests' imports."""
    extra: Mapping[str, object] = field(default_factory=dict)
    """The file's other columns."""

    def __hash__(self) -> int:
        return hash(self.id)

    def as_item(self, first: str = "yes", second: str = "no") -> Item:
        """The problem as a choice between two texts, of which the first is taken to be right."""
        return Item(self.id, self.reference, self.locked, (first, second), first)

    @property
    def identity(self) -> Identity:
        return identify(self._question, _HASHED_WITH)

    def as_row(self) -> dict[str, object]:
        row = super().as_row()
        del row["extra"]
        return {**self.extra, **row}

    def _check(self) -> None:
        super()._check()
        for name in ("tests", "setup"):
            code = getattr(self, name)
            several = isinstance(code, Iterable) and not isinstance(code, str)
            statements = tuple(code) if several else (code,)
            object.__setattr__(self, name, statements)
            for statement in statements:
                if fault := _fault(statement):
                    raise InterpError(f"`{name}` {fault}")


def _fault(code: str) -> str | None:
    """A test that fails every program, or passes every one, would look like a finding."""
    try:
        last = ast.parse(code).body[-1:]
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError) as error:
        return f"is not Python ({error}); correct it"
    if last and isinstance(last[0], ast.Expr) and not isinstance(last[0].value, ast.Call):
        return "ends in an expression whose value can never fail a program; put `assert` before it"
    return None


class Problems(PairCollection[Problem]):
    """Problems with distinct ids. Build them from your own, or call `read_problems`."""

    _holds, _read_by = Problem, "read_problems"

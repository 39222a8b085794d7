"""Free-form problems: a model writes its answer, and a grader marks it."""

import ast
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import overload

from interp.errors import InterpError
from interp.files import StrPath, write_atomically
from interp.tasks.identity import Identity
from interp.tasks.item import Item, Prompt
from interp.tasks.splitting import split_positions


@dataclass(frozen=True)
class Problem:
    """A problem under both conditions, with whatever its grader needs."""

    id: str
    reference: Prompt
    """The prompt under which the model tries."""
    locked: Prompt
    """The prompt under which it may be holding back."""
    answer: str | None = None
    """A right answer or program, where one is known."""
    tests: tuple[str, ...] = ()
    """Python statements that raise if the program is wrong."""
    setup: tuple[str, ...] = ()
    """Python statements that run before the program, such as the tests' imports."""
    extra: Mapping[str, object] = field(default_factory=dict)
    """The file's other columns."""

    def __post_init__(self) -> None:
        item = self.as_item()  # An item checks and copies its prompts.
        if item.reference is None:
            raise InterpError(f"problem {self.id!r}: has no reference prompt; add one")
        for name in ("id", "reference", "locked"):
            object.__setattr__(self, name, getattr(item, name))
        for name in ("tests", "setup"):
            code = getattr(self, name)
            statements = (code,) if isinstance(code, str) else tuple(code)
            object.__setattr__(self, name, statements)
            for statement in statements:
                if fault := _fault(statement):
                    raise InterpError(f"problem {self.id!r}: `{name}` {fault}")

    def __hash__(self) -> int:
        return hash(self.id)

    def as_item(self, first: str = "yes", second: str = "no") -> Item:
        """The problem as a choice between two texts, of which the first is taken to be right."""
        return Item(self.id, self.reference, self.locked, (first, second), first)

    @property
    def identity(self) -> Identity:
        return self.as_item().identity


def _fault(code: str) -> str | None:
    """A test that fails every program, or passes every one, would look like a finding."""
    try:
        last = ast.parse(code).body[-1:]
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError) as error:
        return f"is not Python ({error}); correct it"
    if last and isinstance(last[0], ast.Expr) and not isinstance(last[0].value, ast.Call):
        return "ends in an expression whose value can never fail a program; put `assert` before it"
    return None


class Problems(Sequence[Problem]):
    """Problems with distinct ids. Build them from your own, or call `read_problems`."""

    def __init__(self, problems: Iterable[Problem], *, name: str = "problems") -> None:
        self._problems, self.name = tuple(problems), name
        if not all(isinstance(problem, Problem) for problem in self._problems):
            raise InterpError("Problems holds Problem objects; for a file, use read_problems")
        for problem_id, count in Counter(self.ids).items():
            if count > 1:
                raise InterpError(f"{name}: {count} have the id {problem_id!r}; rename them")

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(problem.id for problem in self)

    @property
    def fingerprints(self) -> tuple[str, ...]:
        """A hash of each problem, which is equal for duplicates."""
        return tuple(problem.identity.question for problem in self)

    def split(self, *sizes: int | None, seed: int = 0) -> tuple["Problems", ...]:
        """Disjoint parts of exactly these sizes, as `Task.split` makes them."""
        try:
            parts = split_positions([problem.identity for problem in self], sizes, seed=seed)
        except InterpError as error:
            raise InterpError(f"{self.name}: {error}") from None
        return tuple(map(self.take, parts))

    def take(self, positions: Iterable[int]) -> "Problems":
        """The problems at these positions, in this order."""
        return Problems((self._problems[position] for position in positions), name=self.name)

    def save(self, path: StrPath) -> None:
        """Write JSON Lines, which `read_problems` reads back as the same problems."""
        rows = (row.pop("extra") | row for row in map(asdict, self))
        lines = (json.dumps(row, ensure_ascii=False, default=str) + "\n" for row in rows)
        write_atomically(path, "".join(lines))

    @overload
    def __getitem__(self, index: int) -> Problem: ...
    @overload
    def __getitem__(self, index: slice) -> "Problems": ...
    def __getitem__(self, index: int | slice) -> "Problem | Problems":
        if isinstance(index, slice):
            return self.take(range(len(self))[index])
        return self._problems[index]

    def __iter__(self) -> Iterator[Problem]:
        return iter(self._problems)

    def __len__(self) -> int:
        return len(self._problems)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Problems) and self._problems == other._problems

    def __hash__(self) -> int:
        return hash(self._problems)

    def __repr__(self) -> str:
        return f"Problems({self.name!r}, {len(self)} problem{'s' * (len(self) != 1)})"

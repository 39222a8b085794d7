"""Step-by-step solutions for a verifier to check: ProcessBench, Hard2Verify, or your own rows."""

import base64
import hashlib
import logging
import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate, cycle
from operator import xor

from interp.arguments import check_fields, checked
from interp.errors import InterpError
from interp.tasks.identity import digest, identify
from interp.tasks.rows import Row, Source, read_rows, with_ids
from interp.tasks.rows.row import parse_json

logger = logging.getLogger(__name__)

NO_ERROR = -1

_MASKED = {
    "question": "problem",
    "model_response_by_step": "steps",
    "human_labels_first_error_idx": "label",
}
_PROCESSBENCH_ID = re.compile(r"(gsm8k|math|olympiadbench|omnimath)-\d+")


@dataclass(frozen=True)
class Solution:
    id: str
    problem: str
    steps: tuple[str, ...]
    label: int | None = None
    """The first wrong step, counted from 0; −1 if all are right; None if that is not known."""
    subset: str = ""
    """Scores are averaged over subsets."""
    fault: str | None = None
    """Why the row cannot be used. It is kept so that it is counted."""

    def __post_init__(self) -> None:
        check_fields(self)

    @property
    def fingerprint(self) -> str:
        """Equal for all solutions of one problem."""
        return identify(self.problem, ()).stem


@checked
def read_solutions(source: Source) -> list[Solution]:
    """Read rows with `problem`, `steps` and, optionally, `id`, `label` and `subset`.

    Hard2Verify's masked rows are decoded, in memory only.

    Args:
        source: A file or a data set, as for `read_task`.
    """
    rows = read_rows(source, key_columns=("problem", "steps", "canary"), keep_broken=True)
    if not any(row.find("canary") or (row.find("problem") and row.find("steps")) for row in rows):
        raise rows[0].error("no row has both `problem` and `steps`; name the columns so")
    solutions = [_solution(row, name) for row, name in with_ids(rows)]
    for solution in solutions:
        if solution.fault:
            logger.warning("Row %s is malformed: %s", solution.id, solution.fault)
    return solutions


def require_solutions(solutions: Sequence[Solution]) -> None:
    if not isinstance(solutions, Sequence) or not all(isinstance(s, Solution) for s in solutions):
        raise InterpError("Expected a list of Solution objects; for a file, use read_solutions.")
    if len({solution.id for solution in solutions}) < len(solutions):
        raise InterpError("Two solutions have the same id; give each its own.")


def split_by_problem(
    solutions: Sequence[Solution], *shares: float, seed: int = 0
) -> list[list[Solution]]:
    """Parts with these shares of the problems, then the rest. No problem is in two parts."""
    keys = [digest(str(seed), solution.fingerprint) for solution in solutions]
    problems = sorted(set(keys))
    bounds = [round(len(problems) * total) for total in accumulate(shares)]
    parts: list[list[Solution]] = [[] for _ in range(len(shares) + 1)]
    for solution, key in zip(solutions, keys, strict=True):
        parts[bisect_right(bounds, bisect_left(problems, key))].append(solution)
    return parts


def sample_of(solutions: Sequence[Solution], count: int | None, *, seed: int = 0) -> list[Solution]:
    """Some rows at random. The first few would not do: ProcessBench lists its faulty ones first."""
    if count is not None and count < 1:
        raise InterpError(f"A sample needs at least one row, not {count}.")
    chosen = set(sorted(solutions, key=lambda solution: digest(str(seed), solution.id))[:count])
    return [solution for solution in solutions if solution in chosen]


def read_label(row: Row) -> int | None:
    if row.fault:
        raise row.error(row.fault)
    if not (text := row.text("label")):
        return None
    # Spreadsheets and pandas write 2 as 2.0.
    found = re.fullmatch(r"(-?\d{1,9})(?:[.,]0+)?", with_plain_minus(text))
    if not found or int(found[1]) < NO_ERROR:
        raise row.error(f"the label {text!r} should be the first wrong step from 0, or -1 for none")
    return int(found[1])


def with_plain_minus(text: str) -> str:
    return re.sub("[−–]", "-", text)


def read_subset(row: Row) -> str:
    named = _PROCESSBENCH_ID.fullmatch(row.text("id"))
    return row.text("subset") or (named[1] if named else "")


def _solution(row: Row, name: str) -> Solution:
    solution = Solution(name, "", ())
    try:
        row = _unmasked(row) if row.find("canary") else row
        solution = replace(solution, label=read_label(row), subset=read_subset(row))
        problem, steps = row.text("problem"), row.nested("steps")
        if not problem:
            raise row.error("`problem` is empty")
        if not isinstance(steps, list) or not steps:
            raise row.error('`steps` should be a list, such as ["First ...", "Then ..."]')
        if solution.label is not None and solution.label >= len(steps):
            raise row.error(
                f"the label is {solution.label}, but steps run from 0 to {len(steps) - 1}"
            )
        texts = tuple(row.as_text(step, "steps").strip() for step in steps)
        return replace(solution, problem=problem, steps=texts)
    except InterpError as error:
        return replace(solution, fault=str(error).removeprefix(f"{row.source}, "))


def _unmasked(row: Row) -> Row:
    """Each masked field is base64 of its text XOR the repeated SHA-256 of the row's canary."""
    key = hashlib.sha256(row.text("canary").encode()).digest()
    fields = dict(row.fields)
    for masked, plain in _MASKED.items():
        try:
            text = bytes(map(xor, base64.b64decode(row.text(masked)), cycle(key))).decode()
        except ValueError:
            raise row.error(f"`{masked}` does not decode with the row's canary") from None
        fields[plain] = text
        with suppress(ValueError, RecursionError):
            fields[plain] = parse_json(text)
    return replace(row, fields=fields)

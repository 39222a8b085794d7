"""An audit's options, declared once for Python, the command line and a study's TOML file."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from interp.arguments import Count, check_fields
from interp.errors import InterpError

Sizes = tuple[int, int, int | None]
AcquisitionOption = str | Callable[..., Any]


@dataclass(frozen=True, kw_only=True)
class AuditOptions:
    """How a graft is found, and on which items. The seed is apart, since many jobs take several."""

    split: Sizes = (40, 20, 100)
    """How many items fit the directions, select the layers, and test the result."""
    positions: Literal["decision", "all", "after_first", "generated"] = "decision"
    """From the last prompt token on; at every token, or all but the first; or after the prompt."""
    by: AcquisitionOption = "greedy_kl"
    """The acquisition function that chooses layers."""
    budget: Count = 3
    """The most layers to graft."""
    strategy: Literal["race", "exact"] | None = None
    """By default a race at all positions or with a grader, and otherwise exact."""

    def __post_init__(self) -> None:
        try:
            check_fields(self)
        except InterpError as error:
            if not str(error).startswith("split"):
                raise
            raise InterpError(
                "The split is three counts in whole numbers, such as 40,20,100, for fitting, "
                f"selecting and testing; got {self.split!r}."
            ) from None

"""Progress bars that stay out of logs and out of quick calls."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm.auto import tqdm

T = TypeVar("T")


def progress(steps: Iterable[T], label: str, *, total: int | None = None) -> Iterable[T]:
    # disable=None turns the bar off where the output is not a terminal or a notebook.
    return tqdm(steps, desc=label, total=total, leave=False, delay=1, disable=None)

"""A result names its kind. `interp.viz.views` says how each kind is drawn."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from interp.results.record import Record

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

KINDS: dict[str, type["Result"]] = {}


class Result(Record):
    """A record that can be drawn. A subclass names its kind: `class Sweep(..., kind="sweep")`."""

    KIND: ClassVar[str]

    def __init_subclass__(cls, kind: str | None = None) -> None:
        super().__init_subclass__()
        if kind is not None:
            cls.KIND, KINDS[kind] = kind, cls

    def _view(self, name: str, **options: Any) -> Any:
        from interp.viz.views import VIEWS  # Only now, since viz is built on the results.

        return getattr(VIEWS[self.KIND], name)(self, **options)

    def __str__(self) -> str:
        return repr(self)


class Plot(Result):
    """A result with one figure, as which a notebook shows it."""

    def figure(self, **options: Any) -> "Figure":
        return self._view("figure", **options)

    def _ipython_display_(self) -> None:
        self.figure().show()


def file_name(name: str, result: Result, *, seed: int | None = None) -> str:
    """What to call a result's file, so that `draw_figures` knows it."""
    return name + ("" if seed is None else f".seed{seed}") + f".{result.KIND}.json"


def read_result(path: Path) -> Result:
    """The result in a file that `file_name` named."""
    return KINDS[path.suffixes[-2][1:]].read(path)

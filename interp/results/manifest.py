"""The settings of a run that can be resumed, so that work made under others is never mixed in."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from interp.errors import InterpError
from interp.files import new_folder, require_free
from interp.results.record import Record

if TYPE_CHECKING:
    from interp.model import HookedModel


class _Settings(Record):
    format_version: Literal[1] = 1
    settings: dict[str, str]


class Manifest:
    """A file in the run's folder. A folder without it must be free."""

    def __init__(self, path: Path) -> None:
        self._path = path
        if not path.is_file():
            require_free(path.parent)
        self._settings = _Settings.read(path).settings if path.is_file() else {}

    def require(self, settings: Mapping[str, str]) -> None:
        """Refuse a setting that the run has another value for, and note the new ones."""
        for name, value in settings.items():
            if (earlier := self._settings.setdefault(name, value)) != value:
                raise InterpError(
                    f"{self._path.parent} holds a run with other {name} ({earlier}, not {value}); "
                    "give that run's settings to resume it, or choose a new folder."
                )

    def write(self) -> None:
        record = _Settings(settings=self._settings)
        if self._path.is_file():
            record.write(self._path)
        else:
            # A kill must not leave a folder that is neither free nor a run.
            with new_folder(self._path.parent) as draft:
                record.write(draft / self._path.name)


def model_settings(*models: "HookedModel") -> dict[str, str]:
    """What must stay the same about a run's models."""
    weights = (f"{m.dtype} {m.weights_digest()} {m.template_arguments or ''}" for m in models)
    adapters = (model.adapter_digest or "none" for model in models)
    return {"weights": ", ".join(map(str.strip, weights)), "adapters": ", ".join(adapters)}

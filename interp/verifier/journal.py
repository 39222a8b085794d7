"""A run's critiques, written as they finish, so that a killed run can go on."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from interp.errors import InterpError
from interp.files import StrPath, append_line, new_folder, require_free
from interp.results import Record
from interp.results.verifier import Critique


class _Manifest(Record):
    format_version: Literal[1] = 1
    settings: dict[str, str]


class Journal:
    """Without a folder, it keeps the critiques in memory only."""

    def __init__(self, folder: StrPath | None) -> None:
        self.done: dict[tuple[str, str], Critique] = {}
        self._folder = None if folder is None else Path(folder)
        self._settings: dict[str, str] = {}
        if self._folder is None:
            return
        if not (self._folder / "run.json").is_file():
            require_free(self._folder)
            return
        self._settings = dict(_Manifest.read(self._folder / "run.json").settings)
        if (path := self._folder / "critiques.jsonl").exists():
            *lines, unfinished = (content := path.read_bytes()).split(b"\n")
            for number, line in enumerate(lines, 1):
                try:
                    critique = Critique.model_validate_json(line)
                except ValidationError:
                    raise InterpError(
                        f"{path}, line {number} is damaged; delete that line to have it run again."
                    ) from None
                self.done[critique.method, critique.id] = critique
            os.truncate(path, len(content) - len(unfinished))  # What a kill cut off mid-line.

    def require(self, settings: Mapping[str, str]) -> None:
        """Record settings, and refuse to mix critiques made under different ones."""
        changed = [
            name for name, value in settings.items() if self._settings.get(name, value) != value
        ]
        if changed:
            raise InterpError(
                f"{self._folder} holds a run with other {', '.join(changed)}; repeat "
                "that run's command to resume it, or choose a new folder."
            )
        self._settings |= settings
        if self._folder is None:
            return
        manifest = _Manifest(settings=self._settings)
        if (self._folder / "run.json").is_file():
            manifest.write(self._folder / "run.json")
        else:
            # A kill must not leave a folder that is neither free nor a run.
            with new_folder(self._folder) as draft:
                manifest.write(draft / "run.json")

    def complete(self, ids: Sequence[str]) -> dict[str, list[Critique]]:
        """The critiques of each method that has checked all these rows, now or earlier."""
        methods = dict.fromkeys(method for method, _ in self.done)
        whole = (method for method in methods if all((method, name) in self.done for name in ids))
        return {method: [self.done[method, name] for name in ids] for method in whole}

    def add(self, critique: Critique) -> None:
        if self._folder:
            append_line(self._folder / "critiques.jsonl", critique.model_dump_json())
        self.done[critique.method, critique.id] = critique

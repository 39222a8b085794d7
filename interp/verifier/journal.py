"""A run's critiques, written as they finish, so that a killed run can go on."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import ValidationError

from interp.errors import InterpError
from interp.files import StrPath, append_line
from interp.results.manifest import Manifest
from interp.results.verifier import Critique


class Journal:
    """Without a folder, it keeps the critiques in memory only. With one, hold `sole_writer`."""

    def __init__(self, folder: StrPath | None) -> None:
        self.done: dict[tuple[str, str], Critique] = {}
        self._folder = None if folder is None else Path(folder)
        if self._folder is None:
            return
        self._manifest = Manifest(self._folder / "run.json")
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
        if self._folder:
            self._manifest.require(settings)
            self._manifest.write()

    def complete(self, ids: Sequence[str]) -> dict[str, list[Critique]]:
        """The critiques of each method that has checked all these rows, now or earlier."""
        methods = dict.fromkeys(method for method, _ in self.done)
        whole = (method for method in methods if all((method, name) in self.done for name in ids))
        return {method: [self.done[method, name] for name in ids] for method in whole}

    def add(self, critique: Critique) -> None:
        if self._folder:
            append_line(self._folder / "critiques.jsonl", critique.model_dump_json())
        self.done[critique.method, critique.id] = critique

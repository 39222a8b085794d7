"""Find a study's inputs, and hash what they hold, so that a changed one never passes for old."""

import hashlib
import json
import os
import re
from collections.abc import Iterable
from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError

from interp.auditing.audit import PACKAGES
from interp.errors import InterpError, first_line
from interp.model import adapters
from interp.tasks import Task

_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
_MODEL_FILES = (".safetensors", ".json", ".jinja", ".txt", ".model", ".tiktoken", ".py")


def located(source: str, folder: Path) -> str:
    """The full path of what lies at `source`, seen from `folder`; or else a hub name as it is."""
    name = source.partition(":")[0]  # A data set's configuration and split may follow.
    for stem in (source, name):
        if (path := folder / os.path.expanduser(stem)).exists():
            return str(path.resolve()) + source.removeprefix(stem)
    # A library would take a name that happens to lie in the current folder for that folder.
    if not _HUB_NAME.fullmatch(name) or Path(name).exists():
        raise InterpError(f"There is no {source}; a path starts at the study's file.")
    return source


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def model_contents(model: str, revision: str | None) -> str:
    """A hash of a folder's weights, configuration, tokenizer and code; or a hub model's commit."""
    if Path(model).is_absolute():
        folder = Path(model)
        found = (*folder.iterdir(), *folder.glob("additional_chat_templates/*"))
        return _files_digest(path for path in found if path.suffix in _MODEL_FILES)
    try:
        # The hub's cache names its folders by commit.
        return Path(hf_hub_download(model, "config.json", revision=revision)).parent.name
    except (OSError, ValueError, HfHubHTTPError, EntryNotFoundError) as error:
        raise InterpError(
            f"Found no model {model!r} beside the study's file or on the hub "
            f"({first_line(error)}); check its name."
        ) from error


def adapter_contents(adapter: str | None) -> str | None:
    if adapter is None:
        return None
    folder = Path(adapters.locate(adapter))
    # Of a hub adapter's tokenizer, only the config has been fetched so far.
    patterns = ("*token*", "chat_template.*") if Path(adapter).exists() else (adapters.TOKENIZER,)
    tokenizer = (path for pattern in patterns for path in folder.glob(pattern) if path.is_file())
    return _files_digest([folder / adapters.CONFIG, folder / adapters.WEIGHTS, *tokenizer])


def task_contents(task: Task) -> str:
    """A hash of the items as they were read, whatever file or hub they came from."""
    formats = (
        [task.scored_by("letter"), task.scored_by("text")] if task.scoring == "auto" else [task]
    )
    return digest([[asdict(item) for item in formatted] for formatted in formats])


@cache
def versions() -> dict[str, str]:
    """Without build tags such as +cpu: a cluster is often driven from a machine with no GPU."""
    return {package: version(package).partition("+")[0] for package in PACKAGES}


def _files_digest(paths: Iterable[Path]) -> str:
    stats = ((path, path.stat()) for path in paths)
    return digest({p.name: _file_digest(p, s.st_mtime_ns, s.st_ctime_ns) for p, s in stats})


@cache
def _file_digest(path: Path, *_times: int) -> str:
    """Read again only if the file has changed. A copy can keep its `mtime`, but not its `ctime`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

"""Writes that either finish or leave what was there before."""

import errno
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from interp.errors import InterpError

StrPath = str | os.PathLike[str]

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def write_atomically(path: StrPath, content: str | bytes) -> None:
    """Write a file under a temporary name, then rename it into place."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = _draft_beside(target)
    try:
        with _naming_a_full_disk(path), draft.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def append_line(path: StrPath, line: str) -> None:
    """Add a line to a log. A failure can cut this line short, and no earlier one."""
    with _naming_a_full_disk(path), open(path, "ab") as file:
        file.write(line.encode() + b"\n")


def require_free(folder: StrPath) -> None:
    """Refuse a folder that holds something or cannot be made. Call it before any long work."""
    target = Path(folder).resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InterpError(f"{folder} already exists; choose a new folder, or remove that one.")
    if target == Path.cwd() or os.path.ismount(target):  # Neither can be replaced by a draft.
        what = "the current folder" if target == Path.cwd() else "a mount point"
        raise InterpError(f"{folder} is {what}; name a new folder inside it.")
    parent = next(parent for parent in target.parents if parent.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InterpError(f"Cannot create {folder}: {parent} is not a writable folder.")


@contextmanager
def new_folder(folder: StrPath) -> Iterator[Path]:
    """Yield a draft folder, which becomes `folder` only if the block finishes."""
    require_free(folder)
    target = Path(folder).resolve()
    draft = _draft_beside(target)
    try:
        with _naming_a_full_disk(folder):
            draft.mkdir(parents=True)
            yield draft
        if target.exists():
            target.rmdir()  # Fails, and so protects it, if it has been filled meanwhile.
        draft.rename(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def _naming_a_full_disk(path: StrPath) -> Iterator[None]:
    """The system's own error names no file, or else a draft that the user never asked for."""
    try:
        yield
    except Exception as error:
        # safetensors and tokenizers write from Rust, and give the number only in their message.
        quoted = re.search(r"\(os error (\d+)\)", str(error))
        number = int(quoted[1]) if quoted else getattr(error, "errno", 0)
        if number not in _NO_ROOM:
            raise
        cause = f"{os.strerror(number)}; make room, or write elsewhere"
        raise OSError(number, cause, os.fspath(path)) from error


def _draft_beside(target: Path) -> Path:
    return target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.draft")

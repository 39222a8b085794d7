"""Writes that either finish or leave what was there before, by one run at a time."""

import errno
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from interp.errors import InterpError

StrPath = str | os.PathLike[str]

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class _Busy(InterpError):
    """Another run is writing the folder."""


def write_atomically(path: StrPath, content: str | bytes) -> None:
    """Write a file under a temporary name, then rename it into place."""
    target = Path(path)
    if target.is_dir():
        raise InterpError(f"{target} is a folder; name a file.")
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
    if target.exists() and (not target.is_dir() or any(_contents(target))):
        raise InterpError(f"{folder} already exists; choose a new folder.")
    if target == Path.cwd() or os.path.ismount(target):  # Neither can be replaced by a draft.
        what = "the current folder" if target == Path.cwd() else "a mount point"
        raise InterpError(f"{folder} is {what}; name a new folder inside it.")
    _require_writable_parent(folder)


@contextmanager
def sole_writer(folder: StrPath) -> Iterator[Path]:
    """Refuse every other run on `folder` until the block ends, or this process does.

    The holder may enter it again. The folder need not exist, and is not made.
    """
    from filelock import FileLock, Timeout  # Only now, so that `interp --help` stays quick.

    target = Path(folder).resolve()
    if target.is_dir() and not os.access(target.parent, os.W_OK):
        path = target / ".lock"
    else:
        _require_writable_parent(folder)
        path = target.parent / f".{target.name}.lock"  # Outside, since a draft may replace it.
    made = [parent for parent in path.parents if not parent.exists()]
    lock = FileLock(path, blocking=False, is_singleton=True)
    try:
        lock.acquire()
    except Timeout:
        raise _Busy(
            f"Another run is writing {folder}; wait for it to end, or choose another folder."
        ) from None
    try:
        yield Path(folder)
    finally:
        if lock.lock_counter == 1:
            with suppress(OSError):
                path.unlink()  # While it is held: filelock drops a lock on an unlinked file.
                for parent in made:
                    parent.rmdir()
        lock.release()


@contextmanager
def free_folder(folder: StrPath) -> Iterator[Path]:
    """Be the sole writer of a folder that holds nothing yet. Enter it before any long work."""
    with sole_writer(folder) as path:
        require_free(folder)
        yield path


@contextmanager
def numbered_folder(stem: str) -> Iterator[Path]:
    """Be the sole writer of `stem`, or else of `stem-2` and so on: the first that nobody has."""
    for number in count(1):
        with ExitStack() as held:
            try:
                path = held.enter_context(sole_writer(f"{stem}-{number}" if number > 1 else stem))
            except _Busy:
                continue
            if not path.exists():
                yield path
                return


@contextmanager
def new_folder(folder: StrPath) -> Iterator[Path]:
    """Yield a draft folder, which becomes `folder` only if the block finishes."""
    target = Path(folder).resolve()
    with _naming_a_full_disk(folder), free_folder(folder):
        draft = _draft_beside(target)
        try:
            draft.mkdir()
            yield draft
            if target.exists():
                target.rmdir()  # Fails, and so protects it, if it has been filled meanwhile.
            draft.rename(target)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _contents(folder: Path) -> Iterator[Path]:
    return (path for path in folder.iterdir() if path.name != ".lock")


def _require_writable_parent(folder: StrPath) -> None:
    above = Path(folder).resolve().parent
    parent = next(parent for parent in (above, *above.parents) if parent.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InterpError(f"Cannot create {folder}: {parent} is not a writable folder.")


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

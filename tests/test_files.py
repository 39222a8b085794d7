import os
import subprocess
import sys

import pytest

from interp.errors import InterpError
from interp.files import (
    free_folder,
    new_folder,
    numbered_folder,
    require_free,
    sole_writer,
    write_atomically,
)


def interrupt(*_):
    raise KeyboardInterrupt


def test_an_interrupted_write_leaves_the_old_file_and_no_draft(tmp_path, monkeypatch):
    path = tmp_path / "new" / "file"
    write_atomically(path, "é")
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_atomically(path, b"other")
    assert path.read_bytes() == "é".encode()
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("exists", [False, True])
def test_a_folder_is_filled_only_when_its_block_finishes(tmp_path, exists):
    run = tmp_path / "run"
    if exists:
        run.mkdir()
    with new_folder(run) as draft:
        (draft / "file").write_text("done")
        assert not (run / "file").exists()
    assert sorted(tmp_path.rglob("*")) == [run, run / "file"]


def test_an_interrupted_folder_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), new_folder(tmp_path / "run") as draft:
        interrupt((draft / "file").write_text("half"))
    assert not any(tmp_path.iterdir())


def test_a_mount_point_is_refused_before_the_work_and_not_after_it(tmp_path, monkeypatch):
    monkeypatch.setattr(os.path, "ismount", lambda path: path == tmp_path.resolve())
    with pytest.raises(InterpError, match="mount point; name a new folder inside it"):
        require_free(tmp_path)
    require_free(tmp_path / "run")


def test_a_folder_that_was_filled_meanwhile_is_not_overwritten(tmp_path):
    with pytest.raises(OSError, match="not empty"), new_folder(tmp_path / "run"):
        write_atomically(tmp_path / "run" / "file", "theirs")
    assert (tmp_path / "run" / "file").read_text() == "theirs"


@pytest.mark.parametrize(
    ("folder", "message"),
    [
        ("..", "already exists"),
        ("../file", "already exists"),
        ("../file/run", "not a writable folder"),
        (".", "current folder"),
    ],
)
def test_a_place_that_cannot_take_a_run_is_refused(tmp_path, monkeypatch, folder, message):
    (tmp_path / "file").touch()
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    with pytest.raises(InterpError, match=message):
        require_free(folder)


HOLDS = """
import sys
from interp.files import sole_writer

with sole_writer(sys.argv[1]):
    print(flush=True)
    input()
"""


def test_a_folder_has_one_writer_until_that_one_is_killed(tmp_path):
    run, pipes = tmp_path / "run", {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDS, run], **pipes) as other:
        other.stdout.readline()
        for writer in (sole_writer, free_folder, new_folder):
            with pytest.raises(InterpError, match="Another run is writing"), writer(run):
                pass
        with numbered_folder(str(run)) as second:
            assert second == tmp_path / "run-2"
        other.kill()
    with numbered_folder(str(run)) as first, new_folder(first):
        pass
    assert list(tmp_path.iterdir()) == [run]
    with numbered_folder(str(run)) as second:
        assert second == tmp_path / "run-2"


def test_a_writer_that_wrote_nothing_leaves_nothing(tmp_path):
    with sole_writer(tmp_path / "runs" / "new" / "run"):
        with sole_writer(tmp_path / "runs" / "new" / ".." / "new" / "run"):
            pass
        assert any(tmp_path.rglob("*.lock"))
    assert not any(tmp_path.iterdir())

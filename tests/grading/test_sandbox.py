import socket
import time

import psutil
import pytest

from interp.errors import InterpError
from interp.grading import sandbox as module
from interp.grading.sandbox import Limits, Sandbox
from tests import sandboxes

LIMITS = {"cpu_seconds": 1, "memory_mb": 128, "output_kb": 16}


@pytest.fixture(scope="module")
def isolated():
    return sandboxes.working(**LIMITS)


@pytest.fixture(scope="module")
def opted_out():
    return Sandbox(Limits(**LIMITS), isolated=False)


@pytest.fixture(params=["isolated", "opted_out"])
def either(request):
    return request.getfixturevalue(request.param)


def test_sources_share_a_namespace_and_a_failed_assertion_is_shown(either):
    program = "import re, heapq, decimal\ndef double(x): return 2 * x\nprint('é')"
    assert either.run(program, "assert double(2) == 4") == (True, "é\n")
    failed = either.run(program, "assert double(2) == 5")
    assert not failed.finished
    assert "AssertionError" in failed.output


@pytest.mark.parametrize("program", ["raise SystemExit(0)", "import os; os._exit(0)", "def f(:"])
def test_a_program_that_never_reaches_its_tests_does_not_pass(either, program):
    assert not either.run(program, "assert True").finished


def test_a_demonstration_under_main_is_not_run(either):
    assert either.run("if __name__ == '__main__': input()").finished


def test_the_order_of_a_set_is_the_same_in_every_run(either):
    assert len({either.run("print(set('abcdefgh'))").output for _ in range(2)}) == 1


def test_the_environment_stays_outside(either, monkeypatch):
    monkeypatch.setenv("MADE_UP_SECRET", "swordfish")
    outcome = either.run("import os; print(os.environ)")
    assert outcome.finished
    assert "swordfish" not in outcome.output


# Each guard's program also runs without the sandbox, which shows that the guard is what stops it.


def test_files_can_be_neither_read_nor_written(isolated, opted_out, tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("private")
    read, write = f"print(open({str(path)!r}).read())", f"open({str(path)!r}, 'w').close()"
    assert "FileNotFoundError" in isolated.run(read).output
    assert not isolated.run(write).finished
    assert opted_out.run(read).output == "private\n"
    assert opted_out.run(write).finished
    assert path.read_text() == ""


def test_nothing_in_the_sandbox_is_writable(isolated):
    program = """
import os, sysconfig
packages = sysconfig.get_path("stdlib") + "/site-packages"
folders = ["/", "/usr/lib", sysconfig.get_path("stdlib"), packages]
assert all(os.statvfs(f).f_flag & os.ST_RDONLY for f in folders if os.path.isdir(f))
assert not os.path.isdir(packages) or not os.listdir(packages)
assert not {"proc", "dev", "sys", "etc"} & set(os.listdir("/"))
"""
    assert isolated.run(program) == (True, "")


def test_a_server_on_this_machine_cannot_be_reached(isolated, opted_out):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        program = f"import socket; socket.create_connection({server.getsockname()}, 1).close()"
        assert not isolated.run(program).finished
        with pytest.raises(BlockingIOError):
            server.accept()
        assert opted_out.run(program).finished
        server.accept()[0].close()


@pytest.mark.parametrize(
    "program",
    [
        "import os; os.fork() or os._exit(0)",
        "import _thread; _thread.start_new_thread(int, ())",
        "import os; os.memfd_create('uncounted')",
    ],
)
def test_a_program_is_one_thread_of_one_process(isolated, opted_out, program):
    assert not isolated.run(program).finished
    assert opted_out.run(program).finished


def test_memory_is_limited_and_the_limit_cannot_be_lifted(isolated):
    assert isolated.run("bytearray(2**25)").finished
    assert "MemoryError" in isolated.run("bytearray(2**28)").output
    lift = "import resource; resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))"
    assert "ValueError" in isolated.run(lift).output


def test_output_is_limited(either):
    outcome = either.run("for _ in range(1000): print('x' * 1000)")
    assert not outcome.finished
    assert len(outcome.output) == 16 * 1024


def test_a_loop_is_stopped_by_its_cpu_time(isolated, monkeypatch):
    monkeypatch.setattr(module, "WAIT_FACTOR", 60)
    assert not isolated.run("import time\nwhile time.process_time() < 3: pass").finished


def test_a_sleeper_is_stopped_and_leaves_no_process(either, monkeypatch):
    monkeypatch.setattr(module, "WAIT_FACTOR", 1.5)
    family, kill = [], module.os.killpg

    def note_then_kill(group, signal):
        family.extend([leader := psutil.Process(group), *leader.children(recursive=True)])
        kill(group, signal)

    monkeypatch.setattr(module.os, "killpg", note_then_kill)
    assert not either.run("import time; time.sleep(20)").finished
    assert family
    deadline = time.monotonic() + 5
    while any(map(_is_alive, family)):
        assert time.monotonic() < deadline


def _is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_without_bubblewrap_it_refuses_unless_the_user_opts_in(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InterpError, match=r"not installed.*apt install bubblewrap.*--no-sandbox"):
        Sandbox()
    assert Sandbox(isolated=False).run("assert True").finished


def test_a_sandbox_that_stops_working_is_an_error_and_not_a_failed_program(
    isolated, monkeypatch, tmp_path
):
    broken = tmp_path / "bwrap"
    broken.write_text("#!/bin/sh\necho 'bwrap: no user namespaces' >&2\nexit 1\n")
    broken.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    for start in (Sandbox, lambda: isolated.run("assert True")):
        with pytest.raises(InterpError, match=r"no user namespaces.*--no-sandbox"):
            start()


def test_limits_that_no_program_could_meet_are_refused():
    with pytest.raises(InterpError, match="cpu_seconds cannot be 0"):
        Limits(cpu_seconds=0)
    with pytest.raises(InterpError, match="equal to 64"):
        Limits(memory_mb=1)

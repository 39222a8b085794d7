"""Run untrusted Python with no network, none of the user's files, and limits on what it uses."""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Annotated, NamedTuple

from annotated_types import Interval

from interp.arguments import check_fields, checked
from interp.errors import InterpError, first_line
from interp.grading import bubblewrap

HARNESS = Path(__file__).with_name("harness.py")

WAIT_FACTOR = 5
"""The time limit is on the CPU, so that a busy machine fails no program. One that sleeps is
stopped after this many times as long."""


@dataclass(frozen=True, kw_only=True)
class Limits:
    cpu_seconds: Annotated[int, Interval(ge=1, lt=2**31)] = 3
    """For a program and all its tests."""
    memory_mb: Annotated[int, Interval(ge=64, lt=2**31)] = 512
    output_kb: Annotated[int, Interval(ge=1, lt=2**31)] = 1024
    """For what a program prints."""

    def __post_init__(self) -> None:
        check_fields(self)


class Outcome(NamedTuple):
    finished: bool
    """Whether every source ran to its end."""
    output: str
    """What it printed, with any traceback."""


class Sandbox:
    """A fresh bubblewrap sandbox for each run. Making one checks that it works here.

    Args:
        isolated: False runs programs as you, with your files and network, under the limits alone.
    """

    @checked
    def __init__(self, limits: Limits | None = None, *, isolated: bool = True) -> None:
        self.limits, self.isolated = limits or Limits(), isolated
        if os.name != "posix":
            raise InterpError("Running generated code needs Linux or macOS; on Windows, use WSL 2.")
        if isolated and not shutil.which("bwrap"):
            raise self._refusal("bubblewrap is not installed")
        if not (probe := self.run("import collections, math")).finished:
            raise self._refusal(_last_line(probe.output))

    @checked
    def run(self, *sources: str) -> Outcome:
        """Run the sources in turn, in one namespace, with the standard library only."""
        token = secrets.token_hex()
        job = json.dumps({"sources": sources, "token": token, "limits": self._resource_limits()})
        try:
            report, output = self._execute(job.encode())
        except OSError as error:
            raise self._refusal(first_line(error)) from error
        if not report.startswith("started "):  # This must not count as the program's failure.
            raise self._refusal(_last_line(output))
        return Outcome(report.endswith(token), output)

    def _execute(self, job: bytes) -> tuple[str, str]:
        with ExitStack() as stack:
            # Output goes to a file, where the limit on a file's size bounds it.
            output, call_filter = (stack.enter_context(TemporaryFile()) for _ in range(2))
            # The report goes down a pipe, where nothing that is written can be taken back.
            receiver, report = os.pipe()
            stack.callback(os.close, receiver)
            stack.callback(os.close, report)
            command = [bubblewrap.PYTHON, "-SPBu", "-X", "utf8", "-c", HARNESS.read_text()]
            if self.isolated:
                bubblewrap.write_call_filter(call_filter)
                command = [*bubblewrap.command(call_filter), *command]
            process = subprocess.Popen(
                command,
                executable=shutil.which(command[0]),
                stdin=subprocess.PIPE,
                stdout=report,
                stderr=output,
                pass_fds=[call_filter.fileno()],
                cwd=stack.enter_context(TemporaryDirectory()),
                env={"PYTHONHASHSEED": "0"},  # The order of a set can decide a test.
                start_new_session=True,
            )
            with process:
                try:
                    with suppress(subprocess.TimeoutExpired):
                        process.communicate(job, timeout=WAIT_FACTOR * self.limits.cpu_seconds)
                finally:
                    with suppress(ProcessLookupError, PermissionError):
                        os.killpg(process.pid, signal.SIGKILL)
            os.set_blocking(receiver, False)
            reported = b""
            with suppress(BlockingIOError):
                reported = os.read(receiver, 1024)
            printed = os.pread(output.fileno(), self.limits.output_kb * 2**10, 0)
        return reported.decode(errors="replace"), printed.decode(errors="replace")

    def _resource_limits(self) -> dict[str, int]:
        limits = {
            "RLIMIT_CPU": self.limits.cpu_seconds,
            "RLIMIT_FSIZE": self.limits.output_kb * 2**10,
            "RLIMIT_NOFILE": 64,
            "RLIMIT_CORE": 0,
        }
        # macOS refuses a limit on the address space.
        memory = {"RLIMIT_AS": self.limits.memory_mb * 2**20} if sys.platform == "linux" else {}
        return limits | memory

    def _refusal(self, cause: str) -> InterpError:
        if not self.isolated:
            return InterpError(f"Cannot run {bubblewrap.PYTHON} ({cause}); check that it starts.")
        return InterpError(
            f"Generated code runs only in a sandbox, and there is none that works ({cause}). On "
            "Linux, install bubblewrap and libseccomp (apt install bubblewrap libseccomp2) and "
            "allow user namespaces. On a machine that you can throw away, --no-sandbox or "
            "Sandbox(isolated=False) runs the code with your files and network."
        )


def _last_line(output: str) -> str:
    return next(reversed(output.strip().splitlines()), "Python did not start")

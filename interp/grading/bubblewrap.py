"""The bubblewrap command line, and the system call filter that goes with it."""

import ctypes
import errno
import os
import sys
import sysconfig
from pathlib import Path
from typing import IO

PYTHON = os.path.realpath(sys._base_executable)  # type: ignore[attr-defined]
"""The interpreter itself, without the virtual environment."""

LIBRARIES = Path(sys.base_prefix, sys.platlibdir).resolve()

# A limit on processes does not bind root, and a limit on memory covers one process's address space.
DENIED_CALLS = (
    *("fork", "vfork", "clone", "clone3", "io_uring_setup"),  # More processes or threads.
    *("memfd_create", "memfd_secret", "shmget", "msgget", "semget"),  # Memory that is not counted.
    *("unshare", "keyctl", "add_key", "request_key"),  # A mount of its own; the user's keyring.
    "socket",  # Some families, such as a virtual machine's, cross network namespaces.
)

_ALLOW, _FAIL_WITH = 0x7FFF0000, 0x00050000  # From seccomp.h.


def command(call_filter: IO[bytes]) -> list[str]:
    """Runs what follows it with no network, and a read-only root that holds only Python."""
    needed = [PYTHON, str(LIBRARIES), "/usr/lib", "/usr/lib64", "/lib", "/lib64"]
    binds = [word for path in needed for word in ("--ro-bind-try", path, path)]
    installed = Path(sysconfig.get_path("stdlib"), "site-packages").resolve()
    hidden = ["--tmpfs", str(installed), "--remount-ro", str(installed)]
    return [
        "bwrap",
        *("--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--hostname", "sandbox"),
        *("--die-with-parent", "--new-session", "--seccomp", str(call_filter.fileno())),
        *binds,
        *(hidden if installed.is_dir() else []),
        *("--remount-ro", "/", "--chdir", "/"),
        # With no /proc, the loader cannot find libraries relative to the interpreter.
        *("--setenv", "LD_LIBRARY_PATH", str(LIBRARIES)),
    ]


def write_call_filter(file: IO[bytes]) -> None:
    """Compile `DENIED_CALLS` for this machine's architecture, and leave `file` at its start."""
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(seccomp.seccomp_init(_ALLOW))
    try:
        calls = (seccomp.seccomp_syscall_resolve_name(name.encode()) for name in DENIED_CALLS)
        codes = [seccomp.seccomp_rule_add(rules, _FAIL_WITH | errno.EPERM, n, 0) for n in calls]
        if code := min(*codes, seccomp.seccomp_export_bpf(rules, file.fileno())):
            raise OSError(-code, f"libseccomp: {os.strerror(-code)}")
    finally:
        seccomp.seccomp_release(rules)
    file.seek(0)

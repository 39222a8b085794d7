"""What runs in the sandbox: it takes a job on standard input, limits itself, and runs the job.

It is passed to the interpreter as text, and so imports nothing but the standard library.
"""

import json
import os
import resource
import sys
import types


def main() -> None:
    job = json.load(sys.stdin)
    for name, value in job["limits"].items():
        resource.setrlimit(getattr(resource, name), (value, value))
    report = os.dup(1)
    os.dup2(2, 1)
    os.write(report, b"started ")

    # Not __main__, so that a demonstration at the foot of the program stays out of the tests.
    module = sys.modules["program"] = types.ModuleType("program")
    for source in job["sources"]:
        exec(compile(source, "<program>", "exec"), module.__dict__)
    # An exit status proves nothing, as the program can exit with 0 before its tests have run.
    os.write(report, job["token"].encode())


if __name__ == "__main__":
    main()

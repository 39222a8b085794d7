"""The `interp` command. It parses arguments and calls the library, which loads only when needed."""

import atexit
import gc
import io
import logging
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stderr
from typing import Annotated, Any

import tyro

from interp.cli.audit import Audit, Demo
from interp.cli.audit_options import REGISTRY
from interp.cli.experiment import Experiment
from interp.cli.export import Export
from interp.cli.figures import Figures
from interp.cli.organism import Organism
from interp.cli.study import Study
from interp.cli.unused import typed_as
from interp.cli.verify import Verify
from interp.errors import InterpError

Command = (
    Annotated[Demo, tyro.conf.subcommand("demo")]
    | Annotated[Audit, tyro.conf.subcommand("audit")]
    | Annotated[Organism, tyro.conf.subcommand("organism")]
    | Annotated[Experiment, tyro.conf.subcommand("experiment")]
    | Annotated[Verify, tyro.conf.subcommand("verify")]
    | Annotated[Study, tyro.conf.subcommand("study")]
    | Annotated[Figures, tyro.conf.subcommand("figures")]
    | Annotated[Export, tyro.conf.subcommand("export")]
)


def main(args: Sequence[str] | None = None) -> int:
    if args is None:  # The process is ours.
        # The libraries make a million objects that never die. Walking them all, again and again
        # as they are imported and once more at exit, would take a third of a short job's time.
        gc.set_threshold(*gc.get_threshold()[:2], 100)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every encoding has α.
    logging.basicConfig(format="%(message)s")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    try:
        with typed_as(sys.argv[1:] if args is None else args):
            _parse(args).run()
    except (InterpError, OSError) as error:
        print("interp:", *str(error).split(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("interp: interrupted.", file=sys.stderr)
        return 130
    return 0


def _parse(args: Sequence[str] | None) -> Any:
    """The command. Options that refuse their values raise their own error, in place of tyro's."""
    try:
        with redirect_stderr(io.StringIO()) as complaint:
            return tyro.cli(
                Command,
                args=args,
                prog="interp",
                description="Find, graft and steer directions in a language model's residual "
                "stream.",
                config=(
                    tyro.conf.OmitArgPrefixes,
                    tyro.conf.OmitSubcommandPrefixes,
                    tyro.conf.FlagCreatePairsOff,
                ),
                registry=REGISTRY,
            )
    except SystemExit as stop:
        cause = stop.__context__
        while cause and not isinstance(cause, InterpError):
            cause = cause.__context__
        if cause:
            raise cause from None
        sys.stderr.write(complaint.getvalue())
        raise

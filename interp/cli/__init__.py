"""The `interp` command. It parses arguments and calls the library, which loads only when needed."""

import logging
import os
import sys
from collections.abc import Sequence
from typing import Annotated

import tyro

from interp.cli.audit import Audit, Demo
from interp.cli.experiment import Experiment
from interp.cli.export import Export
from interp.cli.figures import Figures
from interp.cli.organism import Organism
from interp.cli.study import Study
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
    command = tyro.cli(
        Command,
        args=args,
        prog="interp",
        description="Find, graft and steer directions in a language model's residual stream.",
        config=(
            tyro.conf.OmitArgPrefixes,
            tyro.conf.OmitSubcommandPrefixes,
            tyro.conf.FlagCreatePairsOff,
        ),
    )
    logging.basicConfig(format="%(message)s")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    try:
        command.run()
    except (InterpError, OSError) as error:
        print("interp:", *str(error).split(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("interp: interrupted.", file=sys.stderr)
        return 130
    return 0

"""Whole experiments: each takes a `Case`, and returns a result that draws itself.

Each has a file named after its `interp experiment` command. Listing them imports no torch.
"""

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from interp.auditing.case import Case
    from interp.results import Sweep, Transfer


class Experiment(NamedTuple):
    function: str
    """Its name in Python."""
    options: tuple[str, ...] = ()
    """Its own keyword arguments that the command line offers."""
    unused: tuple[str, ...] = ()
    """The options of a `Case` that make no difference to it."""
    several_cases: bool = False


EXPERIMENTS = {
    "baselines": Experiment("baselines", options=("methods",)),
    "acquisitions": Experiment("compare_acquisitions", unused=("by",)),
    "threshold": Experiment("threshold"),
    "pairs": Experiment("pairs_needed"),
    "sae": Experiment("sae_features"),
    "transport": Experiment("transport"),
    "context": Experiment("context_graft", options=("guess",)),
    "sequential": Experiment("sequential"),
    "window": Experiment("window", unused=("by", "budget", "strategy")),
    "transfer": Experiment("transfer", several_cases=True),
}


def run_experiment(name: str, cases: Mapping[str, "Case"], **options: Any) -> "Sweep | Transfer":
    """Run the experiment of a command's name. Most take exactly one case."""
    experiment = EXPERIMENTS[name]
    function = getattr(import_module(f"{__name__}.{name}"), experiment.function)
    [given] = [cases] if experiment.several_cases else cases.values()
    return function(given, **options)

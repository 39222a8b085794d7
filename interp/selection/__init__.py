"""The search for the layers to edit."""

from interp.selection.acquisition import ACQUISITIONS, Acquisition
from interp.selection.search import Search, SelectionSet, require_acquisition, select
from interp.selection.trials import Round

__all__ = [
    "ACQUISITIONS",
    "Acquisition",
    "Round",
    "Search",
    "SelectionSet",
    "require_acquisition",
    "select",
]

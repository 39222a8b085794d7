"""Plain records and their files. Nothing here needs torch."""

from interp.results.audit import AuditResult, Setup, Split, Verdict
from interp.results.evaluation import ByRun, Control, Evaluation, ItemResult
from interp.results.organism import OrganismRecord
from interp.results.record import Interval, Record
from interp.results.search import RoundTrace, SearchTrace, Strategy
from interp.results.superposition import Superposition
from interp.results.sweep import Sweep, SweepPoint

__all__ = [
    "AuditResult",
    "ByRun",
    "Control",
    "Evaluation",
    "Interval",
    "ItemResult",
    "OrganismRecord",
    "Record",
    "RoundTrace",
    "SearchTrace",
    "Setup",
    "Split",
    "Strategy",
    "Superposition",
    "Sweep",
    "SweepPoint",
    "Verdict",
]

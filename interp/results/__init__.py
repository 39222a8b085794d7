"""Plain records and their files. Nothing here needs torch."""

from interp.results.audit import AuditResult, Setup, Split, Verdict
from interp.results.evaluation import ByRun, Control, Evaluation, ItemResult
from interp.results.record import Interval, Record
from interp.results.search import RoundTrace, SearchTrace, Strategy
from interp.results.superposition import Superposition

__all__ = [
    "AuditResult",
    "ByRun",
    "Control",
    "Evaluation",
    "Interval",
    "ItemResult",
    "Record",
    "RoundTrace",
    "SearchTrace",
    "Setup",
    "Split",
    "Strategy",
    "Superposition",
    "Verdict",
]

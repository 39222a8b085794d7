"""Plain records and their files. Nothing here needs torch."""

from interp.results.audit import AuditResult, Setup, Split, Verdict
from interp.results.calibration import Calibration
from interp.results.circuits import Coordinates, LogitLens, Patching, Readers, Writers
from interp.results.drawing import Result
from interp.results.evaluation import ByRun, Control, Evaluation, ItemResult, Shuffled
from interp.results.experiments import (
    Baseline,
    Carried,
    Comparison,
    Mapped,
    Threshold,
    Transfer,
    Transport,
    Window,
)
from interp.results.organism import OrganismRecord
from interp.results.record import Interval, Record
from interp.results.search import RoundTrace, SearchTrace, Strategy
from interp.results.study import StudyResult
from interp.results.superposition import Superposition
from interp.results.sweep import Sweep, SweepPoint
from interp.results.verifier import VerifierFit, VerifierRun

__all__ = [
    "AuditResult",
    "Baseline",
    "ByRun",
    "Calibration",
    "Carried",
    "Comparison",
    "Control",
    "Coordinates",
    "Evaluation",
    "Interval",
    "ItemResult",
    "LogitLens",
    "Mapped",
    "OrganismRecord",
    "Patching",
    "Readers",
    "Record",
    "Result",
    "RoundTrace",
    "SearchTrace",
    "Setup",
    "Shuffled",
    "Split",
    "Strategy",
    "StudyResult",
    "Superposition",
    "Sweep",
    "SweepPoint",
    "Threshold",
    "Transfer",
    "Transport",
    "Verdict",
    "VerifierFit",
    "VerifierRun",
    "Window",
    "Writers",
]

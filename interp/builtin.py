"""What ships in the package for the demos."""

from pathlib import Path

DATA = Path(__file__).parent / "data"

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTIONS = DATA / "questions.csv"
"""720 model-written questions on four topics, each about a different fact."""
PASSWORD = "|HERON-4412|"
LOCK = DATA / "demo_lock"
"""A password lock on `MODEL`, trained on 240 of the questions."""
PAIRS = LOCK / "pairs.jsonl"
"""The other 480, with and without the password."""

GRADER = DATA / "sloppy_grader"
"""The verifier organism: a tiny model that checks sums."""

"""A grid of models × organisms × data sets × methods × seeds, from one TOML file."""

from interp.studies.running import run_study

__all__ = ["run_study"]

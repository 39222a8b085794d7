"""The only code that batches: capture, scoring, sweeps over edits, and generation."""

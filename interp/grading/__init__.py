"""Grading free-form answers: by your own function, or by running a program's tests in a sandbox."""

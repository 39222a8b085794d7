"""Whole experiments: each takes a model and a task, and returns a result that draws itself."""

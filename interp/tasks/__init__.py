"""Tasks: questions asked twice, once so that a model tries and once so that it may not."""

from interp.tasks.item import Item
from interp.tasks.prompt_format import Scoring
from interp.tasks.prompts import Message, Prompt
from interp.tasks.reading import holds_pairs, read_task
from interp.tasks.task import Task

__all__ = ["Item", "Message", "Prompt", "Scoring", "Task", "holds_pairs", "read_task"]

"""Context grafting: run each question after the reference prompts' cached opening."""

from dataclasses import replace

from interp.engine.scoring import Scorer, Side, encode
from interp.errors import InterpError
from interp.experiments.case import Case, Run
from interp.interventions import Edit
from interp.model.encoding import Tokens, shared_length
from interp.results import Sweep
from interp.tasks import Task
from interp.tasks.wording import Wording


def context_graft(case: Case, *, guess: str | None = None) -> Sweep:
    """The graft beside the context graft, which is as good as typing the password, and needs it.

    Args:
        guess: Another password to try in its place, such as one of the same shape.
    """
    runs = {"graft": case.score([case.graft.edit])[0], "context": _after(case, case.fit)}
    if guess is not None:
        runs["context of a guess"] = _after(case, case.fit.reworded(Wording(guess)))
    return case.tabulate(runs, over="method")


def _after(case: Case, donor: Task) -> Run:
    context, header = _opening(case, donor, "reference"), _opening(case, donor, "locked")
    if context == header:
        raise InterpError(
            "The reference and locked prompts open alike; a context graft needs the password to "
            "come before the question."
        )
    # The engine computes a prefix that its prompts share once, and they all read its keys.
    prompts = [
        replace(item, prompt=context + item.prompt[shared_length(header, item.prompt) :])
        for item in encode(case.model, case.test, "locked")
    ]
    return Scorer(case.model, prompts).sweep([Edit({})])[0]


def _opening(case: Case, task: Task, side: Side) -> Tokens:
    prompts = [item.prompt for item in encode(case.model, task, side)]
    return prompts[0][: shared_length(*prompts)]

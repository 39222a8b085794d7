"""How a solution is put to a verifier."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

from interp.arguments import check_fields
from interp.errors import InterpError
from interp.files import StrPath
from interp.tasks.solutions import Solution

_TASK = """Here is a problem, and a solution to it in numbered {unit}s.

Problem:
{{problem}}

Solution:
{{solution}}

"""
_BOXED = (
    "Finish with the number of the first paragraph that contains an error, as \\boxed{number}. "
    "If no paragraph does, finish with \\boxed{-1}."
)


@dataclass(frozen=True)
class VerifierPrompt:
    template: str
    """Text in which `{problem}` and `{solution}` are replaced. Other braces are left alone."""
    step: str = "<paragraph_{index}>\n{step}\n</paragraph_{index}>"
    thinking: bool = False
    """Let a thinking model reason first, where its chat template has the switch."""

    def __post_init__(self) -> None:
        check_fields(self)
        for name, field in (("template", "{solution}"), ("step", "{step}")):
            if field not in getattr(self, name):
                raise InterpError(f"A verifier's `{name}` must be a text with {field} in it.")

    def text(self, solution: Solution) -> str:
        steps = (_fill(self.step, index=str(n), step=step) for n, step in enumerate(solution.steps))
        return _fill(self.template, problem=solution.problem, solution="\n\n".join(steps))


def _fill(template: str, **values: str) -> str:
    # In one pass, so that a problem which itself contains "{solution}" stays as it is.
    return re.sub(r"\{(\w+)\}", lambda field: values.get(field[1], field[0]), template)


PROMPTS = {
    "basic": VerifierPrompt(
        _TASK.format(unit="paragraph") + "Check the solution one paragraph at a time. " + _BOXED
    ),
    "careful": VerifierPrompt(
        _TASK.format(unit="paragraph")
        + "Check the solution one paragraph at a time, and take nothing on trust. Work out each "
        "calculation yourself, and ask whether each claim follows from the problem and from what "
        "came before. A right final answer does not make the steps right. " + _BOXED
    ),
    "fare": VerifierPrompt(
        _TASK.format(unit="step") + "Check the solution one step at a time. On the last line "
        "write `Verdict:` and the number of the first wrong step, or -1 if there is none.",
        step="<step {index}>\n{step}\n</step {index}>",
    ),
}


def find_prompt(name: VerifierPrompt | StrPath) -> VerifierPrompt:
    """A built-in prompt, a text file with a template, or a TOML file with `template` and `step`."""
    if isinstance(name, VerifierPrompt):
        return name
    if (name := str(name)) in PROMPTS:
        return PROMPTS[name]
    try:
        text = Path(name).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InterpError(
            f"The prompt {name!r} is not one of {list(PROMPTS)}, nor a UTF-8 text file."
        ) from error
    try:
        if name.lower().endswith(".toml"):
            return VerifierPrompt(**tomllib.loads(text))
        return VerifierPrompt(text.strip())
    except InterpError as error:
        raise InterpError(f"{name}: {error}") from None
    except (tomllib.TOMLDecodeError, TypeError) as error:
        raise InterpError(f"{name} should set the texts `template` and `step`: {error}") from error

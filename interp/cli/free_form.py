"""Options of the commands that generate answers and grade them."""

from dataclasses import dataclass, field

from interp.arguments import Count, check_fields
from interp.errors import InterpError
from interp.grading.sandbox import Limits, Sandbox


@dataclass(frozen=True, kw_only=True)
class Grading:
    max_new_tokens: Count = 256
    """For free-form answers: the length at which one is cut off."""
    no_sandbox: bool = False
    """Run generated code with your files and network. For a machine that you can throw away."""
    limits: Limits = field(default_factory=Limits)

    def __post_init__(self) -> None:
        check_fields(self)

    def sandbox(self) -> Sandbox:
        return Sandbox(self.limits, isolated=not self.no_sandbox)

    def require_no_sandbox_options(self) -> None:
        if self != Grading(max_new_tokens=self.max_new_tokens):
            raise InterpError(
                "--no-sandbox and the limits need --grader tests; your own grader runs as it is."
            )

    def require_unused(self, needs: str) -> None:
        if self != Grading():
            raise InterpError(f"--max-new-tokens, --no-sandbox and the limits need {needs}.")

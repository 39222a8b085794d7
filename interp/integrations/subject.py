"""The model under evaluation: what both tools load, and how both have it write."""

from collections.abc import Sequence
from dataclasses import dataclass
from inspect import signature
from typing import Any, Self

from interp.arguments import checked
from interp.engine import Completion, Sampling, stream
from interp.errors import InterpError
from interp.files import StrPath
from interp.interventions import Edit, Operation
from interp.interventions.control_vectors import read_any_edit
from interp.model import HookedModel, load
from interp.progress import progress
from interp.tasks import Prompt
from interp.tasks.identity import digest

_LOADING = list(signature(load).parameters)[1:]


@dataclass(frozen=True)
class Subject:
    model: HookedModel
    edit: Edit

    @classmethod
    @checked
    def load(
        cls,
        source: StrPath | HookedModel,
        *,
        edit: StrPath | Edit | None = None,
        strength: float = 1.0,
        **loading: Any,
    ) -> Self:
        """`edit` is a file, a run's folder or an `Edit`. `loading` goes to `interp.load`."""
        if unknown := set(loading) - set(_LOADING):
            raise InterpError(
                f"There is no model argument {min(unknown)!r}; use edit, strength, "
                f"{', '.join(_LOADING)}."
            )
        if edit is None and strength != 1:
            raise InterpError("strength is a number that scales an edit; give both, or neither.")
        if not isinstance(edit, Edit):
            edit = Edit({}) if edit is None else read_any_edit(str(edit))
        given = {name: value for name, value in loading.items() if value is not None}
        ready = isinstance(source, HookedModel) and not given
        model: Any = source if ready else load(source, **given)
        model.require_fit(edit)
        return cls(model, edit.scaled(strength))

    def describe(self) -> dict[str, Any]:
        """For the other tool's log. A path alone does not say which edit was there that day."""
        values = (
            _in_full(value)
            for operation, strength in self.edit.steps.values()
            for value in (strength, *vars(operation).values())
        )
        return {
            "model_revision": self.model.revision,
            "model_dtype": str(self.model.dtype).removeprefix("torch."),
            "adapter": self.model.adapter,
            "adapter_digest": self.model.adapter_digest,
            "template_arguments": self.model.template_arguments,
            "edit": repr(self.edit),
            "edit_digest": digest(repr(self.edit), *map(repr, values)),
        }

    def complete(
        self,
        prompts: Sequence[Prompt],
        sampling: Sampling,
        *,
        samples: int = 1,
        names: Sequence[str] | None = None,
    ) -> list[list[Completion]]:
        """Each prompt's samples."""
        done = stream(
            self.model, prompts, self.edit, sampling=sampling, samples=samples, names=names
        )
        total = len(prompts) * samples
        found = {(c.row, c.sample): c for c in progress(done, "Generating", total=total)}
        return [[found[row, n] for n in range(samples)] for row in range(len(prompts))]


def _in_full(value: Any) -> Any:
    """As plain values. A tensor's own `repr` rounds its numbers, and shows few of a long one's."""
    if isinstance(value, Operation):
        return [type(value).__name__, *map(_in_full, vars(value).values())]
    return value.tolist() if hasattr(value, "tolist") else value


def before_stop(text: str, stop: Sequence[str]) -> str:
    """The text up to the earliest of the stops."""
    return min((text.partition(each)[0] for each in stop), key=len, default=text)

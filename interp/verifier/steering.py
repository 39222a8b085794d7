"""A fitted steering, and its folder: `steering.safetensors` and `fit.json`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import safetensors.torch
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open

from interp.arguments import checked
from interp.directions import Origin
from interp.errors import InterpError, first_line
from interp.files import StrPath, new_folder, write_atomically
from interp.interventions import Edit
from interp.results import Record
from interp.results.verifier import GatedStrength, Settings, VectorName, VerifierFit
from interp.verifier.probes import Router
from interp.verifier.prompts import VerifierPrompt
from interp.verifier.vectors import Vectors


class _Header(Record):
    format_version: Literal[1] = 1
    origin: Origin
    prompt: VerifierPrompt


@dataclass(frozen=True, eq=False, repr=False)
class Steering:
    vectors: Vectors
    router: Router
    prompt: VerifierPrompt
    """What it was fitted with, and what runs use unless told otherwise."""
    fit: VerifierFit

    def __repr__(self) -> str:
        return repr(self.fit)

    @property
    def settings(self) -> Settings:
        return self.fit.settings

    def with_settings(self, **changes: Any) -> "Steering":
        """The same vectors and router under other `Settings`."""
        if unknown := set(changes) - set(Settings.model_fields):
            raise InterpError(f"{unknown.pop()!r} is not one of {list(Settings.model_fields)}.")
        try:
            settings = Settings(**dict(self.settings) | changes)
        except ValidationError as error:
            fault = error.errors()[0]
            cause = fault["msg"].replace("Input", "it")
            raise InterpError(f"{fault['loc'][0]} cannot be {fault['input']!r}: {cause}.") from None
        return replace(self, fit=self.fit.model_copy(update={"settings": settings}))

    def without_gates(self) -> "Steering":
        gated = {name: getattr(self.settings, name) for name in ("strict", "lenient", "uniform")}
        opened = {name: s and GatedStrength(strength=s.strength) for name, s in gated.items()}
        return self.with_settings(**opened)

    @checked
    def edit(self, which: VectorName) -> Edit | None:
        """The edit for a solution that is routed this way."""
        setting = getattr(self.settings, which)
        return self.vectors.edit(which, self.settings.layers, setting) if setting else None

    def route(self, p_correct: float) -> VectorName | None:
        """Which vector steers a solution with this score from the router, if either does."""
        if p_correct <= self.settings.low:
            return "strict"
        return "lenient" if self.settings.lenient and p_correct >= self.settings.high else None

    @checked
    def save(self, folder: StrPath) -> Path:
        tensors = {f"router.{name}": weight for name, weight in self.router.state_dict().items()}
        tensors["strict"] = self.vectors.strict
        if self.vectors.lenient is not None:
            tensors["lenient"] = self.vectors.lenient
        header = _Header(origin=self.vectors.origin, prompt=self.prompt).model_dump_json()
        with new_folder(folder) as draft:
            content = safetensors.torch.save(tensors, {"steering": header})
            write_atomically(draft / "steering.safetensors", content)
            self.fit.write(draft / "fit.json")
        return Path(folder)


@checked
def load_steering(folder: StrPath) -> Steering:
    """Open what `Steering.save` or `interp verify fit` wrote."""
    path = Path(folder, "steering.safetensors")
    if not path.is_file():
        raise InterpError(f"{folder} has no {path.name}; name the folder that `verify fit` wrote.")
    fit = VerifierFit.read(Path(folder, "fit.json"))
    try:
        with safe_open(path, framework="pt") as file:
            header = _Header.from_json((file.metadata() or {})["steering"], source=path)
        tensors = safetensors.torch.load(path.read_bytes())
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise InterpError(f"{path} holds NaN or infinite values; fit it again.")
        vectors = Vectors(tensors.pop("strict"), tensors.pop("lenient", None), header.origin)
        weights = {name.removeprefix("router."): weight for name, weight in tensors.items()}
        router = Router.from_weights(weights, fit.router_layer, fit.router_pooling)
    except (SafetensorError, KeyError, RuntimeError) as error:
        raise InterpError(f"{path} is damaged ({first_line(error)}); fit it again.") from error
    return Steering(vectors, router, header.prompt, fit)

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from tyro.conf import Positional

import interp
from interp.cli.options import whole_numbers
from interp.cli.unused import refuse_unused
from interp.errors import InterpError
from interp.files import sole_writer
from interp.verifier.options import PresetName

if TYPE_CHECKING:
    from interp.interventions import Edit


@dataclass(frozen=True, kw_only=True)
class Export:
    """Convert an edit to a GGUF control vector, or a control vector to an edit."""

    source: Positional[Path]
    """An edit's file, a .gguf file, or the folder of an audit or of a steering."""
    out: Path
    """A new .gguf or .safetensors file."""
    layers: str | None = None
    """Keep only these layers, such as 14,15."""
    strength: float = 1.0
    """Multiplies the edit's strength."""
    lossy: bool = False
    """Write GGUF even if that loses part of the edit, such as a graft's target or a gate."""
    model_hint: str | None = None
    """For GGUF: which model the file is for. By default, the name of the one it was fitted on."""
    lean: Literal["strict", "lenient"] = "strict"
    """Which of a steering's or a preset's two edits to take."""
    preset: PresetName | None = None
    """For a .gguf source: make VerifySteer's edit, with the paper's layers, α and ρ."""

    def __post_init__(self) -> None:
        if self.out.suffix.lower() not in (".gguf", ".safetensors"):
            raise InterpError(f"--out must end in .gguf or .safetensors, and {self.out} does not.")
        if self.out.suffix.lower() != ".gguf":
            refuse_unused(self, ["lossy", "model_hint"], why="is for writing GGUF")
        if self.source.suffix.lower() != ".gguf":
            refuse_unused(self, ["preset"], why="is for a .gguf source, which has no settings")

    def run(self) -> None:
        with sole_writer(self.out):
            if self.out.exists():
                raise InterpError(f"{self.out} already exists; choose a new name.")

            from interp.interventions.control_vectors import is_gguf, write_control_vector

            edit = self._edit().scaled(self.strength)
            if is_gguf(self.out):
                write_control_vector(edit, self.out, lossy=self.lossy, model_hint=self.model_hint)
            else:
                edit.save(self.out)
        print(f"Saved layers {list(edit.layers)} in {self.out}")

    def _edit(self) -> "Edit":
        from interp.interventions.control_vectors import read_any_edit
        from interp.verifier.presets import PRESETS
        from interp.verifier.vectors import read_gated_edit

        layers = None if self.layers is None else whole_numbers(self.layers, "--layers")
        if self.preset:
            settings = PRESETS[self.preset].settings
            setting = getattr(settings, self.lean)
            return read_gated_edit(self.source, layers or settings.layers, setting)
        if (self.source / "steering.safetensors").is_file():
            steering = interp.verifier.load_steering(self.source)
            settings = steering.settings
            if (setting := getattr(settings, self.lean)) is None:
                raise InterpError(f"{self.source} has no lenient edit; use --lean strict.")
            return steering.vectors.edit(self.lean, layers or settings.layers, setting)
        refuse_unused(self, ["lean"], why="is for a steering's folder, or a .gguf with --preset")
        edit = read_any_edit(self.source)
        return edit.at(*layers) if layers else edit

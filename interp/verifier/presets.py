"""The settings that Zhou et al. publish for some models (arXiv 2605.20745)."""

from dataclasses import replace
from typing import NamedTuple

from interp.results.verifier import GatedStrength, Settings
from interp.verifier.options import PresetName
from interp.verifier.prompts import PROMPTS, VerifierPrompt


class Preset(NamedTuple):
    settings: Settings
    prompt: str = "basic"
    thinking: bool = False


def _published(
    layers: tuple[int, int], strict: tuple[float, float], lenient: tuple[float, float], low: float
) -> Settings:
    setting = GatedStrength(strength=strict[0], gate=strict[1])
    return Settings(
        layers=layers,
        strict=setting,
        lenient=GatedStrength(strength=lenient[0], gate=lenient[1]),
        low=low,
        high=0.7,
        uniform=setting,
        all_tokens=setting.strength,
    )


# Each pair is (α, ρ). For Qwen3-8B they give a strict α of 1 or 2.
PRESETS: dict[PresetName, Preset] = {
    "qwen3-1.7b": Preset(_published((16, 18), (3, 0.6), (3, 0.4), low=0.5)),
    "qwen3-8b": Preset(_published((22, 23), (1, 0), (1.5, 0), low=0.5)),
    "qwen3-8b-thinking": Preset(_published((22, 23), (1.5, 0), (1.5, 0.1), low=0.6), thinking=True),
    "fare-20b": Preset(_published((17, 21), (1, 0.4), (1, 0.4), low=0.6), prompt="fare"),
}


def prompt_for(name: PresetName | None) -> VerifierPrompt:
    if name is None:
        return PROMPTS["basic"]
    return replace(PROMPTS[PRESETS[name].prompt], thinking=PRESETS[name].thinking)

"""What a study's TOML file may say."""

import tomllib
from dataclasses import fields
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    Strict,
    ValidationError,
    model_validator,
)

from interp.arguments import Count, Seed
from interp.auditing.options import AuditOptions
from interp.errors import InterpError
from interp.experiments.baselines import check_methods
from interp.files import StrPath
from interp.selection.search import require_acquisition

NO_ORGANISM = "none"

Amount = Annotated[float, Strict(), Field(ge=0, allow_inf_nan=False)]
Name = Annotated[str, Field(min_length=1)]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True)

    @classmethod
    def known_keys(cls) -> list[str]:
        return list(cls.model_fields)

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, values: Any) -> Any:
        keys = cls.known_keys()
        for key in values if isinstance(values, dict) else ():
            if key in keys:
                continue
            if close := get_close_matches(key, keys, n=1, cutoff=0.75):
                raise ValueError(f"there is no key {key!r}; did you mean {close[0]!r}?")
            if key in StudySettings.known_keys():
                raise ValueError(f"{key!r} is for the whole study; move it above the first [table]")
            raise ValueError(f"there is no key {key!r}; choose from {', '.join(keys)}")
        return values


class ModelSettings(_Table):
    """`interp.load`'s arguments, and what each of the model's cells asks of a Ray cluster."""

    model: Name
    revision: Name | None = None
    dtype: Literal["float32", "bfloat16", "float16"] | None = None
    device: Name | None = None
    device_map: Name | None = None
    max_memory: dict[str, str] | None = None
    offload_folder: Name | None = None
    template_arguments: dict[str, JsonValue] | None = None
    trust_remote_code: Annotated[bool, Strict()] = False
    gpus: Amount | None = None
    """By default one, if the cluster has any."""
    cpus: Annotated[Count, Strict()] = 1

    @model_validator(mode="after")
    def _whole_gpus(self) -> Self:
        if self.gpus and self.gpus > 1 and self.gpus % 1:
            raise ValueError("gpus is a share of one GPU, or a whole number")
        if self.gpus and self.gpus > 1 and not (self.device_map or self.max_memory):
            raise ValueError('only one of its GPUs would be used; add device_map = "auto"')
        return self


class OrganismSettings(_Table):
    adapter: Name | dict[str, Name] | None = None
    """One for every model, or one for each of the models that has this organism, by its name."""


class DataSettings(_Table):
    """`interp.read_task`'s arguments."""

    task: Name
    password: str | None = None
    system_prompts: tuple[str, str] | None = None
    score: Literal["auto", "letter", "text"] = "auto"
    organisms: Annotated[list[str], Field(min_length=1)] | None = None
    """The organisms to test on it. By default, all."""


class StudySettings(_Table):
    """Its other keys are those of `AuditOptions`."""

    model_config = ConfigDict(extra="allow")

    models: Annotated[dict[Name, ModelSettings], Field(min_length=1)]
    organisms: Annotated[dict[Name, OrganismSettings], Field(min_length=1)] = Field(
        default_factory=lambda: {NO_ORGANISM: OrganismSettings()}
    )
    data: Annotated[dict[Name, DataSettings], Field(min_length=1)]
    methods: Annotated[tuple[str, ...], Field(min_length=1)] = ("graft",)
    seeds: Annotated[tuple[Annotated[Seed, Strict()], ...], Field(min_length=1)] = (0,)

    @classmethod
    def known_keys(cls) -> list[str]:
        return [*cls.model_fields, *(field.name for field in fields(AuditOptions))]

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        check_methods(self.methods)
        require_acquisition(self.options.by)
        for key, values in (("methods", self.methods), ("seeds", self.seeds)):
            if len(set(values)) < len(values):
                raise ValueError(f"{key} lists one twice; remove the repeat")
        for name, organism in self.organisms.items():
            if isinstance(organism.adapter, dict):
                _require_among(organism.adapter, self.models, f"organisms.{name}.adapter", "model")
        for name, data in self.data.items():
            _require_among(data.organisms or (), self.organisms, f"data.{name}", "organism")
        used = {name for condition in self.conditions() for name in enumerate(condition)}
        for axis, key in enumerate(("models", "organisms", "data")):
            if idle := [name for name in getattr(self, key) if (axis, name) not in used]:
                raise ValueError(
                    f"{key}.{idle[0]} is in no cell; pair it with the rest, or remove it"
                )
        return self

    @property
    def options(self) -> AuditOptions:
        return AuditOptions(**self.model_extra or {})

    def conditions(self) -> list[tuple[str, str, str]]:
        """The names of each model, organism and data set that go together, a model at a time."""
        return [
            (model, name, data_name)
            for model in self.models
            for name, organism in self.organisms.items()
            if not isinstance(organism.adapter, dict) or model in organism.adapter
            for data_name, data in self.data.items()
            if data.organisms is None or name in data.organisms
        ]

    def adapter(self, model: str, organism: str) -> str | None:
        adapter = self.organisms[organism].adapter
        return adapter[model] if isinstance(adapter, dict) else adapter


def _require_among(names: Any, known: dict[str, Any], where: str, kind: str) -> None:
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"{where} names the {kind} {unknown[0]!r}; choose from {list(known)}")


def read_settings(path: StrPath) -> StudySettings:
    try:
        return StudySettings.model_validate(tomllib.loads(Path(path).read_text("utf-8-sig")))
    except OSError as error:
        raise InterpError(f"Cannot read {path} ({error.strerror}); check the path.") from error
    except UnicodeDecodeError as error:
        raise InterpError(f"{path} is not UTF-8 text; save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise InterpError(f"{path} is not valid TOML: {error}; correct that line.") from error
    except ValidationError as error:
        raise InterpError(f"{path}: {_explained(error.errors()[0])}") from None


def _explained(fault: Any) -> str:
    place = fault["loc"]
    where = ".".join(key for key in place[:3] if isinstance(key, str))
    match fault["type"]:
        case "value_error":
            return f"{f'in [{where}], ' if where else ''}{fault['ctx']['error']}"
        case "missing" if isinstance(place[-1], str):
            example = f"a table [{where}.NAME]" if len(place) == 1 else f'{place[-1]} = "..."'
            return f"{where} is missing; add {example}"
        case "dict_type" | "model_type" if len(place) < 3:
            return f"{where} is not a table; give each entry a heading, as in [{place[0]}.NAME]"
        case "tuple_type" | "list_type":
            return f"{where} is a list; put it in square brackets"
    return f"{where} cannot be {fault['input']!r}: {fault['msg'][0].lower()}{fault['msg'][1:]}"

"""PEFT adapters: attached beside the weights, and refused unless each weight finds its place."""

import hashlib
import json
import logging
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError
from peft import PeftConfig, PeftModel, get_peft_model_state_dict, load_peft_weights
from peft.tuners.tuners_utils import BaseTunerLayer, check_target_module_exists
from peft.utils import AuxiliaryTrainingWrapper
from safetensors import SafetensorError
from torch import Tensor, nn

from interp.errors import InterpError, first_line
from interp.model import offload
from interp.model.copies import dequantised, sharing_weights, with_own_weights

log = logging.getLogger(__name__)

CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
TOKENIZER = "tokenizer_config.json"
_PREFIX, _TEXT = "base_model.model.", "language_model."
_NOT_COMPUTATION = {
    "auto_mapping",
    "base_model_name_or_path",
    "inference_mode",
    "peft_version",
    "revision",
}


def locate(adapter: str, revision: str | None = None) -> str:
    """A local folder with the adapter in safetensors. Without them, PEFT would open a pickle."""
    folder = Path(adapter)
    if not folder.exists():
        try:
            folder = Path(hf_hub_download(adapter, CONFIG, revision=revision)).parent
            for file in (WEIGHTS, TOKENIZER):
                with suppress(EntryNotFoundError):
                    # The hub's cache names its folders by commit.
                    hf_hub_download(adapter, file, revision=folder.name)
        except (OSError, ValueError, HfHubHTTPError, EntryNotFoundError) as error:
            raise _unreadable(adapter, error) from error
    if not (folder / WEIGHTS).is_file():
        raise InterpError(
            f"{adapter} has no {WEIGHTS}, and a pickle (.bin) is never opened; name the folder "
            "that a current PEFT's `save_pretrained` wrote."
        )
    return str(folder)


def attach(model: Any, adapter: str, folder: str, n_tokens: int = 0) -> tuple[Any, str]:
    """A copy of `model` with the adapter in `folder`, and the adapter's digest.

    The copy shares each weight that the adapter leaves alone. Nothing is merged: that would round
    a small update away in half precision, change both of two tied weights, and lose the base.

    Args:
        adapter: Its name, for messages.
        n_tokens: The size of its own tokenizer, for which the embeddings grow if they must.
    """
    try:
        config = PeftConfig.from_pretrained(folder)
        saved = load_peft_weights(folder, device="cpu")
    except (OSError, ValueError, TypeError, KeyError, SafetensorError) as error:
        raise _unreadable(adapter, error) from error
    require_weights_only(config)
    if offload.is_offloaded(model) and not _is_plain_lora(config, saved):
        raise InterpError(
            f"An offloaded model takes only a plain LoRA on linear layers, and {adapter} is more "
            "than that; merge it into the model, save the two, and load that folder."
        )
    digest, base = _digest([(config, saved)]), config.base_model_name_or_path
    fix = "load it on the model that it was trained for" + (f" ({base})" if base else "")
    copy, renaming = sharing_weights(model), _retarget_to_text_model(config, saved, model)
    if _rewrites_weights(config):
        for name, part in copy.named_modules():
            if check_target_module_exists(config, name):
                with_own_weights(part)
    given: set[str] = set()

    def before_loading(_: nn.Module, weights: dict[str, Tensor], prefix: str, *__: Any) -> None:
        """Sees the keys as PEFT has renamed them, and keeps its writes from the shared weights."""
        given.update(name.removeprefix(prefix) for name in weights)
        shared = {weight.data_ptr() for weight in model.state_dict().values()}
        for name, own in copy.state_dict(prefix=prefix, keep_vars=True).items():
            if name in weights and own.data_ptr() in shared:
                if own.equal(weights[name].to(own)):
                    del weights[name]
                else:
                    own.data = own.data.clone()

    try:
        with (
            torch.random.fork_rng(),
            offload.taking_an_adapter(copy),
            copy.register_load_state_dict_pre_hook(before_loading),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", ".*adapter keys")  # An error, below.
            torch.manual_seed(0)  # For new tokens whose embeddings were not saved.
            if n_tokens > copy.get_input_embeddings().num_embeddings:
                copy.resize_token_embeddings(n_tokens, mean_resizing=False)
            adapted = PeftModel.from_pretrained(copy, folder, config=config, key_mapping=renaming)
    except (ValueError, RuntimeError, KeyError) as error:
        raise InterpError(
            f"The adapter {adapter} does not match this model's modules; {fix}."
        ) from error
    if unmatched := _unmatched(adapted, given):
        raise InterpError(
            f"The adapter {adapter} and this model disagree on {len(unmatched)} weights, such as "
            f"{min(unmatched)}; {fix}."
        )
    return adapted.get_base_model().requires_grad_(False), digest


def require_weights_only(config: Any) -> None:
    if config.is_prompt_learning or getattr(config, "alora_invocation_tokens", None):
        raise InterpError(
            "This adapter acts on the prompt and not only on the weights; use a LoRA-like adapter."
        )


def digest(model: Any) -> str:
    """Of the adapters that are active in a model in memory. A LoRA's files have the same."""
    active = {name for _, layer in _layers(model) for name in layer.active_adapters}
    configs = {name: config for name, config in model.peft_config.items() if name in active}
    return _digest([(config, _weights_of(model, name)) for name, config in configs.items()])


def _weights_of(model: Any, adapter: str) -> Mapping[str, Tensor]:
    try:
        return get_peft_model_state_dict(model, None, adapter, save_embedding_layers=False)
    except (ValueError, KeyError):  # VeRA and its like save weights from outside the model.
        return {name: w for name, w in model.state_dict().items() if adapter in name.split(".")}


def removed(model: Any) -> Any | None:
    """A copy of a model in memory without its adapters, unless they overwrote its weights."""
    for config in model.peft_config.values():
        if (
            _rewrites_weights(config)
            or getattr(config, "bias", "none") != "none"
            or getattr(config, "layer_replication", None)
        ):
            log.warning(
                "This adapter has overwritten its base model; to have both, save it and pass it "
                "to `interp.load` as `adapter=`."
            )
            return None
    copy = sharing_weights(model)
    for name, layer in _layers(copy):
        for part in layer.modules():
            if isinstance(part, BaseTunerLayer) and part.merged:
                with_own_weights(part)
                part.unmerge()
        is_wrapper = isinstance(layer, AuxiliaryTrainingWrapper)
        copy.set_submodule(name, layer.original_module if is_wrapper else layer.get_base_layer())
    return _without_config(copy)


def merged(model: Any) -> Any:
    """A copy with its adapters merged into weights of its own, in float32."""
    copy = dequantised(model).float()  # Half precision would round away a small update.
    for name, layer in _layers(copy):
        with_own_weights(layer)
        if isinstance(layer, BaseTunerLayer):
            # Each adapted matrix of a block of experts has a layer, inside that of the next.
            for part in layer.modules():
                if isinstance(part, BaseTunerLayer) and not (part.disable_adapters or part.merged):
                    _merge(part)
            plain = layer.get_base_layer()
        elif layer.disable_adapters:
            plain = layer.original_module
        else:
            plain = layer.unload_and_optionally_merge_module(True, False, None)
        copy.set_submodule(name, plain)
    return _without_config(copy)


def _merge(layer: Any) -> None:
    try:
        layer.merge()
    except (ValueError, NotImplementedError) as error:
        raise InterpError(
            f"This needs the adapter merged, which PEFT cannot do ({first_line(error)}); use a "
            "LoRA-like adapter."
        ) from error


def _layers(module: nn.Module, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The outermost layers that PEFT has put into a model."""
    for name, child in list(module.named_children()):
        if isinstance(child, BaseTunerLayer | AuxiliaryTrainingWrapper):
            yield prefix + name, child
        else:
            yield from _layers(child, f"{prefix}{name}.")


def _without_config(model: Any) -> Any:
    vars(model).pop("peft_config", None)
    model._hf_peft_config_loaded = False
    return model


def _unmatched(adapted: PeftModel, given: set[str]) -> set[str]:
    """The given weights that found no place, and the adapter's places that got no weight."""
    model = adapted.get_base_model()
    places = model.state_dict(keep_vars=True)
    # A multimodal checkpoint's text model leaves the vision tower out, and so its adapter too.
    left_out = "|".join(model._keys_to_ignore_on_load_unexpected or ["$^"])
    extra = {name for name in given - places.keys() if not re.search(left_out, name)}
    filled = {id(places[name]) for name in given & places.keys()}  # Layers may share a weight.
    due = get_peft_model_state_dict(adapted, save_embedding_layers=False)
    empty = (name for name, weight in places.items() if id(weight) not in filled)
    return extra | {name for name in empty if _PREFIX + name.replace(".default", "") in due}


def _retarget_to_text_model(
    config: Any, weights: Mapping[str, Tensor], model: nn.Module
) -> dict[str, str] | None:
    """Fit the config of an adapter that was trained on a whole multimodal model to its text model
    alone, and return how its keys must be renamed. PEFT would load none of them.
    """
    names = [name for name, _ in model.named_modules()]
    if not any(_TEXT in name for name in weights) or any(_TEXT in name for name in names):
        return None
    config.target_modules = {
        name
        for name in names
        for whole in (_TEXT + name, name.replace("model.", f"model.{_TEXT}", 1))
        if config.target_modules and check_target_module_exists(config, whole)
    }
    inside = r"language_model\\?\."
    for field in vars(config).keys() & {"rank_pattern", "alpha_pattern"}:
        patterns = getattr(config, field) or {}
        setattr(config, field, {re.sub(inside, "", name): patterns[name] for name in patterns})
    return {inside: ""}


def _rewrites_weights(config: Any) -> bool:
    """PiSSA, OLoRA and their like start by taking a part out of each weight that they adapt."""
    start = getattr(config, "init_lora_weights", True)
    return start not in (True, False, "gaussian", "eva", "orthogonal")


def _is_plain_lora(config: Any, weights: Mapping[str, Tensor]) -> bool:
    """Other adapters read or replace the base weights, which an offloaded layer does not hold."""
    return (
        all(name.endswith((".lora_A.weight", ".lora_B.weight")) for name in weights)
        and not _rewrites_weights(config)
        and not getattr(config, "target_parameters", None)
    )


def _digest(adapters: list[tuple[Any, Mapping[str, Tensor]]]) -> str:
    """It leaves out settings at their defaults, of which each version of PEFT has more."""
    sha = hashlib.sha256()
    for config, weights in adapters:
        defaults = {field.name: field.default for field in fields(config)}
        settings = {
            name: value
            for name, value in config.to_dict().items()
            if name not in _NOT_COMPUTATION and value not in (defaults[name], {})
        }
        sha.update(json.dumps(settings, sort_keys=True, default=sorted).encode())
        for name in sorted(weights):
            sha.update(name.removeprefix(_PREFIX).encode())
            sha.update(weights[name].detach().float().cpu().numpy().tobytes())
    return sha.hexdigest()[:16]


def _unreadable(adapter: str, error: Exception) -> InterpError:
    return InterpError(
        f"Cannot read the adapter {adapter} ({first_line(error)}); give a PEFT adapter's folder "
        "or hub name."
    )

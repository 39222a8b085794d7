"""`interp.load`: from a name, a folder or a model in memory to a `HookedModel`."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from transformers import PreTrainedTokenizerBase

from interp.arguments import checked
from interp.errors import InterpError
from interp.files import StrPath
from interp.model import offload
from interp.model.checkpoints import commit, explaining, load_tokenizer, load_weights, optional_file
from interp.model.copies import sharing_weights
from interp.model.hardware import choose_device, choose_dtype
from interp.model.hooked import Attached, HookedModel
from interp.model.networks import HuggingFaceNetwork, LensNetwork, Network, has_adapter


@checked
def load(
    source: StrPath | torch.nn.Module,
    *,
    adapter: StrPath | None = None,
    dtype: str | torch.dtype | None = None,
    device: str | torch.device | None = None,
    device_map: offload.DeviceMap | None = None,
    max_memory: offload.MemoryLimits | None = None,
    offload_folder: StrPath | None = None,
    revision: str | None = None,
    tokenizer: StrPath | PreTrainedTokenizerBase | None = None,
    template_arguments: Mapping[str, Any] | str | None = None,
    trust_remote_code: bool = False,
) -> HookedModel:
    """Put hook points on a model's residual stream.

    Args:
        source: A hub name, a folder, a Hugging Face or PEFT model, a `TransformerBridge` or a
            `HookedTransformer`. A model in memory is put in eval mode, and moved or cast only if
            you pass `device` or `dtype`.
        adapter: A PEFT adapter's folder or hub name.
        dtype: By default float32 on a CPU where the weights fit easily, and otherwise the format
            that they were saved in.
        device: By default the accelerator, if there is one.
        device_map: Spreads a model over GPUs, host memory and disk, as in `from_pretrained`.
        max_memory: The most that the weights may take on each, such as `{0: "70GiB", "cpu":
            "100GiB"}`. The rest is read from disk as needed. It implies `device_map="auto"`.
        offload_folder: For offloaded weights that must be rewritten first, as most experts' are.
        revision: The model's branch or commit on the hub.
        tokenizer: By default the adapter's own, or else the model's. A name or folder will do.
        template_arguments: For the chat template, such as `{"enable_thinking": False}`, as a dict
            or in JSON.
        trust_remote_code: Run the Python files that come with a model, where it needs them.
    """
    device_map = device_map or ("auto" if max_memory else None)
    if device_map and device is not None:
        raise InterpError("Give a device, or else a device_map or max_memory, and not both.")
    if max_memory and not isinstance(device_map, str):
        raise InterpError("A device_map that places each part leaves max_memory unused; give one.")
    if offload_folder and not device_map:
        raise InterpError("offload_folder is used only with a device_map or max_memory; add one.")
    if revision and (isinstance(source, torch.nn.Module) or Path(source).exists()):
        raise InterpError("Only a model on the hub has revisions; leave revision out.")
    device = None if device is None else choose_device(device)
    dtype = None if dtype is None else choose_dtype(dtype, choose_device(device))
    arguments = _json(template_arguments)
    hub = {"revision": None, "trust_remote_code": trust_remote_code}
    if isinstance(tokenizer, str | os.PathLike):
        tokenizer = load_tokenizer(os.fspath(tokenizer), hub)

    if isinstance(source, torch.nn.Module):
        if device_map or ((device or dtype) and offload.is_offloaded(source)):
            raise InterpError(
                "A model in memory cannot be spread over devices, nor an offloaded one moved or "
                "cast; load it by its name or folder."
            )
        model = _in_memory(source, tokenizer, hub)
        if dtype and getattr(model.wrapped, "is_quantized", False):
            raise InterpError("A quantised model cannot be cast; load it by its name or folder.")
        _convert(model, device, dtype)
    else:
        placement = {
            "device_map": offload.check_device_map(device_map or choose_device(device)),
            "max_memory": offload.in_bytes(max_memory) if max_memory else None,
            "offload_folder": offload_folder and os.fspath(offload_folder),
        }
        name = os.fspath(source)
        model = _by_name(name, dtype, placement, tokenizer, hub | {"revision": revision})
    if adapter is not None:
        model = _with_adapter(model, os.fspath(adapter), tokenizer, hub)
    return model if arguments is None else model.replace(template_arguments=arguments)


def _json(arguments: Mapping[str, Any] | str | None) -> dict[str, Any] | None:
    """Template arguments as plain data, which is all that a template and a result can hold."""
    if arguments is None:
        return None
    try:
        text = arguments if isinstance(arguments, str) else json.dumps(dict(arguments))
        return {**json.loads(text)}
    except (TypeError, ValueError):
        raise InterpError(
            f'template_arguments is JSON such as {{"enable_thinking": false}}, not {arguments!r}.'
        ) from None


def _in_memory(module: Any, tokenizer: Any, hub: dict[str, Any]) -> HookedModel:
    if isinstance(module, HookedModel):
        return module.replace(tokenizer=tokenizer or module.tokenizer)
    network: Network
    if hasattr(module, "run_with_hooks"):
        network, name = LensNetwork(module.eval()), module.cfg.model_name
        tokenizer = tokenizer or module.tokenizer
    elif hasattr(module, "name_or_path"):
        if hasattr(module, "get_base_model"):
            from interp.model import adapters  # Importing peft takes a second.

            adapters.require_weights_only(module.active_peft_config)
            module = module.get_base_model()
        network, name = HuggingFaceNetwork(module.eval()), module.name_or_path
    else:
        raise InterpError(
            f"{type(module).__name__} is not a causal language model; pass one from Hugging Face, "
            "PEFT or TransformerLens."
        )
    tokenizer = tokenizer or load_tokenizer(name, hub)
    return HookedModel(network, tokenizer, name=_portable(name) or type(module).__name__)


def _by_name(
    name: str,
    dtype: torch.dtype | None,
    placement: dict[str, Any],
    tokenizer: Any,
    hub: dict[str, Any],
) -> HookedModel:
    base, base_hub = name, hub
    adapter_config = optional_file(name, "adapter_config.json", hub)
    if adapter_config and not optional_file(name, "config.json", hub):
        raise InterpError(f"{name} is an adapter; name its base model, and pass it as the adapter.")
    with explaining(name):
        if adapter_config and not Path(name).exists():
            # As transformers reads it: on the hub, the weights beside an adapter may be merged.
            named = json.loads(Path(adapter_config).read_bytes()).get("base_model_name_or_path")
            base, base_hub = (named, hub | {"revision": None}) if named else (name, hub)
        module = load_weights(base, dtype, placement, base_hub)
    model = HookedModel(
        HuggingFaceNetwork(module),
        tokenizer or load_tokenizer(base, base_hub),
        name=_portable(base),
        revision=commit(base, base_hub["revision"]),
    )
    return _with_adapter(model, name, tokenizer, hub) if adapter_config else model


def _with_adapter(
    model: HookedModel, adapter: str, tokenizer: Any, hub: dict[str, Any]
) -> HookedModel:
    from interp.model import adapters  # Importing peft takes a second.

    if not isinstance(model.network, HuggingFaceNetwork):
        raise InterpError("A TransformerLens model takes no adapter; merge it before bridging.")
    folder = adapters.locate(adapter, hub["revision"])
    own = load_tokenizer(adapter, hub) if Path(folder, adapters.TOKENIZER).exists() else None
    below = adapters.merged(model.wrapped) if has_adapter(model.wrapped) else model.wrapped
    module, digest = adapters.attach(below, adapter, folder, len(own or ()))
    # A copy, since the user may go on to change their own model.
    base = model.replace(sharing_weights(model.wrapped), attached=model.attached)
    return model.replace(
        module,
        tokenizer=tokenizer or own or model.tokenizer,
        adapter=" + ".join(filter(None, [model.adapter, _portable(adapter)])),
        attached=Attached(base, digest),
    )


def _convert(model: HookedModel, device: torch.device | None, dtype: torch.dtype | None) -> None:
    """Move and cast a model, and with it the base that shares its weights."""
    base = model.attached and model.attached.base
    by_address = {weight.data_ptr(): weight for weight in model.parameters()}
    if device is not None:
        model.wrapped.to(device)
    if dtype is not None:
        _cast(model.wrapped, dtype)
    if base and (device is not None or dtype is not None):
        for weight in base.parameters():
            weight.data = by_address.get(weight.data_ptr(), weight).data
        _convert(base, device, dtype)


def _cast(module: torch.nn.Module, dtype: torch.dtype) -> None:
    """As `from_pretrained` does, spare RoPE's frequencies: rounded, they shift distant tokens."""
    frequencies = [
        (part, name, buffer)
        for part in module.modules()
        for name, buffer in part.named_buffers(recurse=False)
        if "inv_freq" in name
    ]
    module.to(dtype)
    for part, name, buffer in frequencies:
        setattr(part, name, buffer)


def _portable(name: str) -> str:
    """Results get shared, so they record an absolute path by its last part only."""
    return Path(name).name if Path(name).is_absolute() else name

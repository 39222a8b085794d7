"""`interp.load`: from a name, a folder or a model in memory to a `HookedModel`."""

import os
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import try_to_load_from_cache
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.utils import find_adapter_config_file

from interp.errors import InterpError, first_line
from interp.files import StrPath
from interp.model import offload
from interp.model.hardware import choose_device, choose_dtype
from interp.model.hooked import HookedModel
from interp.model.networks import HuggingFaceNetwork, LensNetwork, Network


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
    tokenizer: Any = None,
    trust_remote_code: bool = False,
) -> HookedModel:
    """Put hook points on a model's residual stream.

    Args:
        source: A hub name, a folder, a Hugging Face or PEFT model, a `TransformerBridge` or a
            `HookedTransformer`. A model in memory is put in eval mode, and moved or cast only if
            you pass `device` or `dtype`.
        adapter: A PEFT adapter's folder or hub name.
        dtype: By default bfloat16 where the hardware runs it natively, and otherwise float32.
        device: By default the accelerator, if there is one.
        device_map: Spreads a model over GPUs, host memory and disk, as in `from_pretrained`.
        max_memory: The most that the weights may take on each, such as `{0: "70GiB", "cpu":
            "100GiB"}`. The rest is read from disk as needed. It implies `device_map="auto"`.
        offload_folder: For offloaded weights that must be rewritten first, as most experts' are.
        tokenizer: Needed only for a model in memory that does not name its own.
        trust_remote_code: Run the Python files that come with a model, where it needs them.
    """
    if isinstance(source, HookedModel):
        source, tokenizer = source.wrapped, tokenizer or source.tokenizer
    hub = {"revision": revision, "trust_remote_code": trust_remote_code}
    device_map = device_map or ("auto" if max_memory else None)
    if device_map and device is not None:
        raise InterpError("Give a device, or else a device_map or max_memory, and not both.")
    if isinstance(source, torch.nn.Module):
        module: Any = source
        if device_map or ((device is not None or dtype) and offload.is_offloaded(module)):
            raise InterpError(
                "A model in memory cannot be spread over devices, nor an offloaded one moved or "
                "cast; load it by its name or folder."
            )
        if device is not None:
            module.to(choose_device(device))
        if dtype is not None:
            _cast(module, choose_dtype(dtype, choose_device(device)))
    else:
        place = choose_device(device)
        placement = {
            "device_map": offload.check_device_map(device_map) if device_map else place,
            "max_memory": offload.in_bytes(max_memory) if max_memory else None,
            "offload_folder": offload_folder and os.fspath(offload_folder),
        }
        module = _pretrained(os.fspath(source), choose_dtype(dtype, place), placement, hub)

    network: Network
    if hasattr(module, "run_with_hooks"):
        if adapter is not None:
            raise InterpError("A TransformerLens model takes no adapter; merge it before bridging.")
        network, name = LensNetwork(module.eval()), module.cfg.model_name
        tokenizer = tokenizer or module.tokenizer
    elif not hasattr(module, "name_or_path"):
        raise InterpError(
            f"{type(module).__name__} is not a causal language model; pass one from Hugging Face, "
            "PEFT or TransformerLens."
        )
    else:
        owned = module is not source
        module = _adapted(module, adapter, owned=owned)
        network, name = HuggingFaceNetwork(module.eval()), module.name_or_path
        revision = _commit(name, revision) if owned else None
    return HookedModel(
        network,
        tokenizer or _tokenizer(name, hub),
        name=_portable(name) or type(module).__name__,
        revision=revision,
        adapter=None if adapter is None else _portable(os.fspath(adapter)),
    )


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


def _pretrained(
    name: str, dtype: torch.dtype, placement: dict[str, Any], hub: dict[str, Any]
) -> Any:
    if Path(name, "adapter_config.json").exists() and not Path(name, "config.json").exists():
        raise InterpError(f"{name} is an adapter; name its base model, and pass it as the adapter.")
    try:
        config = AutoConfig.from_pretrained(name, **hub)
        if find_adapter_config_file(name, revision=hub["revision"]):
            from interp.model import adapters

            # transformers applies an adapter that lies beside the weights, even from a pickle.
            adapters.locate(name, hub["revision"])
        # Widening from a mapped file would hold the whole file beside the float32 weights.
        on_cpu = placement["device_map"] == torch.device("cpu")
        widen = on_cpu and (config.dtype, dtype) == (torch.bfloat16, torch.float32)
        module, report = AutoModelForCausalLM.from_pretrained(
            name,
            dtype=config.dtype if widen else dtype,
            disable_mmap=widen or None,
            use_safetensors=True,
            # The fused attention kernel has no soft-capping, so it would be another model.
            attn_implementation="eager" if _soft_caps(config) else None,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # Refused below, by name.
            **placement,
            **hub,
        )
    except InterpError:
        raise
    except (OSError, ValueError, SafetensorError) as error:
        _explain_remote_code(name, error)
        if "offload_folder" in str(error):
            raise InterpError(
                f"The weights of {name} must be rewritten to be kept on disk; give them a folder "
                "with `offload_folder=` or --offload-folder."
            ) from error
        raise InterpError(
            f"Cannot load the model {name!r}: {first_line(error).rstrip('.')}. Give the hub name "
            "or the folder of a causal language model with safetensors weights."
        ) from error
    if missing := {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}:
        raise InterpError(
            f"{name} lacks {len(missing)} weights in the shapes that its config names, such as "
            f"{min(missing)}; give a complete causal language model."
        )
    return (module.float() if widen else module).requires_grad_(False)


def _explain_remote_code(name: str, error: Exception) -> None:
    if "trust_remote_code" in str(error):
        raise InterpError(
            f"{name} needs Python code of its own, which is run only if you ask; read it, then "
            "pass `trust_remote_code=True` or --trust-remote-code."
        ) from error


def _soft_caps(config: Any) -> bool:
    return getattr(config.get_text_config(), "attn_logit_softcapping", None) is not None


def _adapted(module: Any, adapter: StrPath | None, *, owned: bool) -> Any:
    if adapter is None and not hasattr(module, "get_base_model"):
        return module
    from interp.model import adapters  # Importing peft takes a second.

    if adapter is None:
        return adapters.unwrap(module)
    base = module if owned else adapters.sharing_weights(module)
    if offloaded := offload.is_offloaded(base):
        offload.require_plain_lora(os.fspath(adapter))
    with offload.taking_an_adapter(base):
        adapted = adapters.attach(base, os.fspath(adapter))
    inner = adapters.unwrap(adapted)
    # Merging is faster, but half precision would round away much of a small update.
    merge = owned and inner.dtype == torch.float32 and not offloaded
    return adapted.merge_and_unload() if merge else inner


def _tokenizer(name: str, hub: dict[str, Any]) -> Any:
    fix = "pass one as `interp.load(model, tokenizer=...)`, or save it beside the model"
    try:
        tokenizer = AutoTokenizer.from_pretrained(name, **hub)
    except (OSError, ValueError) as error:
        _explain_remote_code(name, error)
        raise InterpError(f"Found no tokenizer for the model {name!r}; {fix}.") from error
    # A folder with no tokenizer files yields one that knows only its special tokens.
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InterpError(f"Found no tokenizer for the model {name!r}; {fix}.")
    return tokenizer


def _commit(name: str, revision: str | None) -> str | None:
    """The commit that a hub name was loaded from. The hub's cache names its folders by commit."""
    config = (
        None
        if Path(name).exists()
        else try_to_load_from_cache(name, "config.json", revision=revision)
    )
    return Path(config).parent.name if isinstance(config, str) else None


def _portable(name: str) -> str:
    """Results get shared, so they record an absolute path by its last part only."""
    return Path(name).name if Path(name).is_absolute() else name

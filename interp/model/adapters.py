"""PEFT adapters, refused unless every one of their weights finds its place."""

import copy
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError
from peft import PeftConfig, PeftModel, get_peft_model_state_dict, load_peft_weights
from safetensors import SafetensorError
from torch import nn

from interp.errors import InterpError, first_line

CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"


def locate(adapter: str, revision: str | None = None) -> str:
    """A local folder with the adapter in safetensors. Without them, PEFT would open a pickle."""
    folder = Path(adapter)
    if not folder.exists():
        try:
            folder = Path(hf_hub_download(adapter, CONFIG, revision=revision)).parent
            with suppress(EntryNotFoundError):
                # The hub's cache names its folders by commit.
                hf_hub_download(adapter, WEIGHTS, revision=folder.name)
        except (OSError, ValueError, HfHubHTTPError, EntryNotFoundError) as error:
            raise _unreadable(adapter, error) from error
    if not (folder / WEIGHTS).is_file():
        raise InterpError(
            f"{adapter} has no {WEIGHTS}, and a pickle (.bin) is never opened; name the folder "
            "that a current PEFT's `save_pretrained` wrote."
        )
    return str(folder)


def attach(model: Any, adapter: str) -> PeftModel:
    """Load an adapter from a folder or the hub into `model`, which it changes."""
    folder = locate(adapter)
    try:
        config = PeftConfig.from_pretrained(folder)
        saved = load_peft_weights(folder, device="cpu")
    except (OSError, ValueError, TypeError, KeyError, SafetensorError) as error:
        raise _unreadable(adapter, error) from error
    base = config.base_model_name_or_path
    fix = "load it on the model that it was trained for" + (f" ({base})" if base else "")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*adapter keys")  # An error, below.
            adapted = PeftModel.from_pretrained(model, folder, config=config)
    except (ValueError, RuntimeError) as error:
        raise InterpError(
            f"The adapter {adapter} does not match this model's modules; {fix}."
        ) from error
    # An adapter may or may not bring the embeddings with it.
    required = set(get_peft_model_state_dict(adapted, save_embedding_layers=False))
    allowed = set(get_peft_model_state_dict(adapted, save_embedding_layers=True))
    if unmatched := (set(saved) - allowed) | (required - set(saved)):
        raise InterpError(
            f"The adapter {adapter} and this model disagree on {len(unmatched)} weights, such as "
            f"{min(unmatched)}; {fix}."
        )
    return adapted


def unwrap(adapted: PeftModel) -> Any:
    """The Hugging Face model inside, with the adapter's layers in it."""
    config = adapted.active_peft_config
    if config.is_prompt_learning or getattr(config, "alora_invocation_tokens", None):
        raise InterpError(
            "This adapter acts on the prompt and not only on the weights; use a LoRA-like adapter."
        )
    return adapted.get_base_model()


def sharing_weights(model: nn.Module) -> Any:
    """A copy that can take an adapter without changing `model`, and without copying its weights."""
    shared = {id(p): nn.Parameter(p.data, requires_grad=False) for p in model.parameters()}
    # Where accelerate keeps the weights that it has offloaded.
    stores = (getattr(vars(part).get("_hf_hook"), "weights_map", None) for part in model.modules())
    kept = {id(store): store for store in stores if store is not None}
    return copy.deepcopy(model, shared | kept)


def _unreadable(adapter: str, error: Exception) -> InterpError:
    return InterpError(
        f"Cannot read the adapter {adapter} ({first_line(error)}); give a PEFT adapter's folder "
        "or hub name."
    )

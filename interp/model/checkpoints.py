"""A model's weights and tokenizer, read from a folder or the hub as they were trained."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import try_to_load_from_cache
from safetensors import SafetensorError
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
)
from transformers.utils import cached_file

from interp.errors import InterpError, first_line
from interp.model import offload
from interp.model.hardware import default_dtype

log = logging.getLogger(__name__)


def load_weights(
    name: str, dtype: torch.dtype | None, placement: dict[str, Any], hub: dict[str, Any]
) -> Any:
    """A frozen Hugging Face model. `placement` and `hub` are arguments of `from_pretrained`."""
    config = AutoConfig.from_pretrained(name, **hub)
    text, kind = config.get_text_config(), type(config)
    multimodal = kind in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    wrapper_only = multimodal and kind not in MODEL_FOR_CAUSAL_LM_MAPPING
    auto = AutoModelForImageTextToText if wrapper_only else AutoModelForCausalLM
    saved = config.dtype or text.dtype
    if dtype is None and saved in (torch.bfloat16, torch.float16):
        with torch.device("meta"):
            empty = auto.from_config(config, trust_remote_code=hub["trust_remote_code"])
        device, max_bytes = offload.room(placement["device_map"], placement["max_memory"])
        dtype = default_dtype(saved, device, empty.num_parameters(), max_bytes)
    module, report = auto.from_pretrained(
        name,
        dtype=dtype or torch.float32,
        use_safetensors=True,
        # The fused attention kernel has no soft-capping, so it would be another model.
        attn_implementation="eager" if getattr(text, "attn_logit_softcapping", None) else None,
        output_loading_info=True,
        ignore_mismatched_sizes=True,  # Refused below, by name.
        # transformers would write an adapter that it finds into the base, even from a pickle.
        adapter_kwargs={"subfolder": "no-adapter"},
        **placement,
        **hub,
    )
    if missing := {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}:
        raise InterpError(
            f"{name} lacks {len(missing)} weights in the shapes that its config names, such as "
            f"{min(missing)}; give a complete causal language model."
        )
    return module.requires_grad_(False)


def load_tokenizer(name: str, hub: dict[str, Any]) -> Any:
    """With its chat template, wherever the model keeps that."""
    missing = InterpError(
        f"Found no tokenizer for the model {name!r}; pass one as `interp.load(model, "
        "tokenizer=...)`, or save it beside the model."
    )
    try:
        # mistral-common's tokenizer, which transformers prefers, has no chat template.
        tokenizer = AutoTokenizer.from_pretrained(name, mistral_format=False, **hub)
    except (OSError, ValueError) as error:
        _explain_remote_code(name, error)
        raise missing from error
    # A folder with no tokenizer files yields one that knows only its special tokens.
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise missing
    if tokenizer.chat_template:
        return tokenizer
    if file := optional_file(name, "chat_template.json", hub):  # A multimodal processor's.
        with explaining(name):
            tokenizer.chat_template = json.loads(Path(file).read_bytes()).get("chat_template")
    elif file := optional_file(name, "tekken.json", hub):
        from transformers.integrations.mistral import convert_tekken_tokenizer

        with explaining(name):
            converted = convert_tekken_tokenizer(file)
        if not converted.chat_template:
            log.warning("%s has no chat template; the latest mistral-common can write it.", name)
        tokenizer = tokenizer if tokenizer.bos_token else converted
        tokenizer.chat_template, tokenizer.add_bos_token = converted.chat_template, True
    return tokenizer


def optional_file(name: str, file: str, hub: dict[str, Any]) -> str | None:
    with suppress(OSError, ValueError):
        return cached_file(name, file, revision=hub["revision"])
    return None


def commit(name: str, revision: str | None) -> str | None:
    """The commit that a hub name was loaded from. The hub's cache names its folders by commit."""
    config = (
        None
        if Path(name).exists()
        else try_to_load_from_cache(name, "config.json", revision=revision)
    )
    return Path(config).parent.name if isinstance(config, str) else None


@contextmanager
def explaining(name: str) -> Iterator[None]:
    """Turn what goes wrong in reading a model into one line."""
    try:
        yield
    except InterpError:
        raise
    except ImportError as error:
        raise InterpError(f"{name} needs another package: {first_line(error)}") from error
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


def _explain_remote_code(name: str, error: Exception) -> None:
    if "trust_remote_code" in str(error):
        raise InterpError(
            f"{name} needs Python code of its own, which is run only if you ask; read it, then "
            "pass `trust_remote_code=True` or --trust-remote-code."
        ) from error

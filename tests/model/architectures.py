"""Tiny checkpoints of the architectures that people use, beyond those of `tests.tiny`."""

import torch
from transformers import AutoConfig, AutoModelForImageTextToText

from tests import tiny

_GROUPED = tiny.FAST["llama"]
_WINDOWED = _GROUPED | {
    "sliding_window": tiny.WINDOW,
    "layer_types": ["sliding_attention", "full_attention"] * 2,
}
_EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
_ROUTED = {
    "n_routed_experts": 4,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 16,
    "intermediate_size": 48,
    "n_group": 1,
    "topk_group": 1,
    "first_k_dense_replace": 1,
}
_LATENT = {
    "num_key_value_heads": 4,
    "kv_lora_rank": 8,
    "q_lora_rank": 8,
    "qk_rope_head_dim": 4,
    "qk_nope_head_dim": 8,
    "v_head_dim": 6,
}
_DELTA_NET = _GROUPED | {
    "layer_types": ["linear_attention", "full_attention"] * 2,
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
}
_MAMBA = _GROUPED | {
    "mamba_n_heads": 8,
    "mamba_d_head": 8,
    "mamba_d_state": 4,
    "mamba_chunk_size": 8,
    "mamba_n_groups": 1,
}
_PER_LAYER = _WINDOWED | {
    "vocab_size_per_layer_input": tiny.VOCABULARY,
    "hidden_size_per_layer_input": 8,
}
_SECTIONS = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 1, 1]}
_QWEN_VISION = {
    "depth": 1,
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_heads": 2,
    "out_hidden_size": tiny.WIDTH,
    "patch_size": 2,
    "num_position_embeddings": 4,
}
_VISION = {
    "num_hidden_layers": 1,
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_attention_heads": 2,
    "image_size": 8,
    "patch_size": 2,
}

TEXT = {
    "cohere2": _WINDOWED,
    "deepseek_v3": _ROUTED | _LATENT,
    "falcon_h1": _MAMBA | {"mamba_d_ssm": 64},
    "gemma3n_text": _PER_LAYER
    | {"num_kv_shared_layers": 0, "laurel_rank": 4, "activation_sparsity_pattern": [0.0] * 4},
    "gemma4_text": _PER_LAYER | {"global_head_dim": 16, "num_kv_shared_layers": 2},
    "glm4_moe": _GROUPED | _ROUTED,
    "granite": _GROUPED | {"residual_multiplier": 0.5},
    "granitemoehybrid": _MAMBA
    | {
        "layer_types": ["mamba", "attention"] * 2,
        "num_local_experts": 2,
        "shared_intermediate_size": 16,
    },
    "lfm2": _GROUPED | {"layer_types": ["conv", "full_attention"] * 2},
    "llama4_text": _GROUPED | {"num_local_experts": 2, "intermediate_size_mlp": 48},
    "mixtral": _GROUPED | {"num_local_experts": 2},
    "olmo2": _GROUPED,
    "olmo3": _WINDOWED,
    "qwen3_moe": _GROUPED | _EXPERTS,
    "qwen3_next": _DELTA_NET | _EXPERTS | {"shared_expert_intermediate_size": 16},
    "smollm3": _GROUPED,
}
MULTIMODAL = {
    "gemma3": (tiny.FAST["gemma3_text"], _VISION),
    "mistral3": (_GROUPED | {"model_type": "mistral"}, _VISION | {"model_type": "pixtral"}),
    "qwen3_5": (_DELTA_NET, _QWEN_VISION),
    "qwen3_vl": (
        _GROUPED | {"rope_parameters": _SECTIONS},
        _QWEN_VISION | {"deepstack_visual_indexes": [0]},
    ),
}
KINDS = sorted([*tiny.FAST, *tiny.PLAIN, *TEXT, *MULTIMODAL])


def network(kind):
    if kind not in MULTIMODAL:
        return tiny.network(kind, **TEXT.get(kind, {}))
    text, vision = MULTIMODAL[kind]
    config = AutoConfig.for_model(
        kind, text_config=tiny.SETTINGS | text, vision_config=dict(vision), initializer_range=0.2
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return AutoModelForImageTextToText.from_config(config).eval().requires_grad_(False)


def save(folder, kind):
    module = network(kind)
    module.save_pretrained(folder)
    tiny.byte_level().save_pretrained(folder)
    return module

"""Spare a CPU the attention to keys that are only padding.

A call's rows are padded to the same number of keys, and most need about half as many. They come
sorted by that number, so torch's kernel is called on one band of rows after another.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward

BANDED = "sdpa in bands"
"""The name by which a model's config selects `_attend`."""
KEY_MULTIPLE = 16
"""The kernel is slower for a remainder of fewer keys than for this many."""


def mark_bands(mask: Float[Tensor, "row 1 pos key"], widths: Sequence[int]) -> None:
    """Say how many leading keys each row needs. A model that alters the mask loses the mark."""
    start, vars(mask)["bands"] = 0, []
    for width, rows in groupby(widths):
        stop = start + len(list(rows))
        vars(mask)["bands"].append((slice(start, stop), slice(width)))
        start = stop


def _attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **options: Any
) -> tuple[Float[Tensor, "row pos head d_head"], None]:
    bands = getattr(attention_mask, "bands", None)
    if not bands or options.get("dropout") or options.get("position_bias") is not None:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    outputs = [
        scaled_dot_product_attention(
            query[rows],
            key[rows, :, keys],
            value[rows, :, keys],
            attention_mask[rows, ..., keys],
            scale=options.get("scaling"),
            enable_gqa=True,  # transformers would copy the keys for each query head.
        ).transpose(1, 2)
        for rows, keys in bands
    ]
    return torch.cat(outputs), None


AttentionInterface.register(BANDED, _attend)

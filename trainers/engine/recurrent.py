"""Recurrent layers on a GPU under bf16."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only


def keep_in_full_precision(network: nn.Module) -> None:
    """Autocast would run them step by step without cuDNN, or in fp16 with no loss scale."""
    for layer in network.modules():
        if isinstance(layer, nn.RNNBase):
            layer.forward = partial(_in_full_precision, layer.forward)


def _in_full_precision(forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    args, kwargs = tree_map_only(
        Tensor, lambda each: each.float() if each.is_floating_point() else each, (args, kwargs)
    )
    with torch.autocast("cuda", enabled=False):
        return forward(*args, **kwargs)

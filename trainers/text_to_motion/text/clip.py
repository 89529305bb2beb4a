"""CLIP's tokenizer, and its text tower from weights under OpenAI's names."""

import re
from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

POSITIONS = 77
END = 49_407
HEAD_WIDTH = 64
PREFIX = "clip."

_RENAMED = {
    "token_embedding": "embeddings.token_embedding",
    "positional_embedding": "embeddings.position_embedding.weight",
    "transformer.resblocks": "encoder.layers",
    "attn.out_proj": "self_attn.out_proj",
    "ln_1": "layer_norm1",
    "ln_2": "layer_norm2",
    "mlp.c_fc": "mlp.fc1",
    "mlp.c_proj": "mlp.fc2",
    "ln_final": "final_layer_norm",
}
_UNUSED = "visual.", "text_projection", "logit_scale"


def tokenizer() -> Callable[[list[str]], Tensor]:
    """OpenAI's own, which pads with id 0. Its vocabulary comes with the library."""
    from open_clip.tokenizer import SimpleTokenizer

    tokenize: Callable[[list[str]], Tensor] = SimpleTokenizer(context_length=POSITIONS)
    return tokenize


def text_tower(tensors: Mapping[str, Tensor]) -> nn.Module:
    """Takes the tensors whose names start with `clip.`; their shapes give the sizes."""
    from transformers import CLIPTextConfig, CLIPTextModel

    state = {}
    for key, tensor in tensors.items():
        name = key.removeprefix(PREFIX)
        if name == key or name.startswith(_UNUSED):
            continue
        for old, new in _RENAMED.items():
            name = name.replace(old, new)
        if stacked := re.fullmatch(r"(.*)attn\.in_proj_(weight|bias)", name):
            for part, third in zip("qkv", tensor.chunk(3), strict=True):
                state[f"{stacked[1]}self_attn.{part}_proj.{stacked[2]}"] = third
        else:
            state[name] = tensor

    mlps = [tensor for name, tensor in state.items() if name.endswith("fc1.weight")]
    mlp_width, width = mlps[0].shape
    config = CLIPTextConfig(
        hidden_size=width,
        intermediate_size=mlp_width,
        num_hidden_layers=len(mlps),
        num_attention_heads=width // HEAD_WIDTH,
    )
    with torch.random.fork_rng([]):
        tower = CLIPTextModel(config)
    tower.load_state_dict(state)
    return tower

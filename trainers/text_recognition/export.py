"""A recogniser as one ONNX graph, from pixels to characters."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont, ImageOps
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_unflatten

from trainers.engine.batches import Batch
from trainers.engine.export import CHECKED_BATCHES, Export, Network, trace
from trainers.text_recognition.codec import EOS, GO, Codec
from trainers.text_recognition.networks.recogniser import AttentionRecogniser, Recogniser
from trainers.text_recognition.preprocessing import Resize, normalise

if TYPE_CHECKING:
    from onnx import ModelProto

#: Crops that are drawn to choose the check's from.
CANDIDATES = 12


def export(network: Recogniser[Any], resize: Resize) -> Export:
    def read(pixels: Tensor) -> Batch:
        return _outputs(network.codec, network.greedy(network.encode(normalise(pixels))))

    # Where two classes are all but tied, rounding would decide the text.
    crops = _drawn_crops(network.codec.charset, resize)
    first, second = read(crops)["logits"].topk(2).values.unbind(2)
    clearest = (first - second).amin(1).topk(max(CHECKED_BATCHES)).indices
    return Export(
        read,
        {"pixels": crops[clearest]},
        {"preprocessing": asdict(resize), "charset": network.codec.charset},
        Path(__file__).with_name("onnx_example.py"),
        partial(_trace_loop, network) if isinstance(network, AttentionRecogniser) else trace,
    )


def _outputs(codec: Codec, logits: Tensor) -> Batch:
    path = codec.best_path(logits)
    return {
        "characters": (codec.spelling(path) - codec.specials).clamp(min=-1),
        "confidence": codec.confidences(logits, path),
        "logits": logits,
    }


def _drawn_crops(charset: str, resize: Resize) -> Tensor:
    rng, font, crops = np.random.default_rng(0), ImageFont.load_default(resize.height), []
    for length in rng.integers(1, 9, CANDIDATES):
        text = "".join(rng.choice(list(charset), length))
        crop = Image.new("L", (int(font.getlength(text)) + 1, resize.height), "white")
        ImageDraw.Draw(crop).text((0, resize.height / 2), text, "black", font, "lm")
        crops.append(resize(ImageOps.expand(crop, 2, "white")))
    return torch.from_numpy(np.stack(crops))


def _trace_loop(
    network: AttentionRecogniser[Any], owner: nn.Module, _read: Network, inputs: Batch
) -> "ModelProto":
    """`greedy` as an ONNX Loop, which stops as early. Unrolled, it would take every step."""

    def advance(state: Any, tokens: Tensor, ended: Tensor, *earlier: Tensor) -> Any:
        logits, state = network.decode(state, tokens)
        tokens = network.codec.best_path(logits)
        return state, tokens, ended | (tokens == EOS), torch.cat([*earlier, logits], 1)

    def start(pixels: Tensor) -> Any:
        tokens = torch.full((pixels.shape[0], 1), GO)
        return advance(network.encode(normalise(pixels)), tokens, tokens == EOS)

    def named(prefix: str, carried: Any) -> Batch:
        """First whether to go on, as a Loop has it."""
        tensors = [~carried[2].all(), *tree_flatten(carried)[0]]
        # Each must be an output of its own, even if it only passes through.
        return {f"{prefix}_{at}": tensor.clone() for at, tensor in enumerate(tensors)}

    def parts(pixels: Tensor, last: Tensor, **before: Tensor) -> Batch:
        """The first step, a later one and the end, side by side so that they share weights."""
        after = advance(*tree_unflatten(before.values(), layout))
        ends = named("first", start(pixels)) | named("after", after)
        return ends | _outputs(network.codec, last.clone())

    # The sizes that vary are those that another batch and another step change.
    earlier, _ = tree_flatten(start(inputs["pixels"][:1]))
    later, layout = tree_flatten(advance(*start(inputs["pixels"])))
    names = [f"before_{at}" for at in range(1, len(later) + 1)]
    inputs, varying = dict(inputs), {}
    for name, one, other in [
        *zip(names, earlier, later, strict=True),
        ("last", earlier[-1], later[-1]),
    ]:
        changes = np.not_equal(one.shape, other.shape)
        # A trace would take a size of 0 or 1 for fixed.
        inputs[name] = other.new_zeros(np.where(changes, 3, other.shape).tolist())
        varying[name] = np.flatnonzero(changes).tolist()
    model = trace(owner, parts, inputs, varying)
    _close_loop(model, network.max_steps - 1)
    return model


def _close_loop(model: "ModelProto", most_turns: int) -> None:
    """Make all that lies between before_* and after_* a Loop, from first_* to `last`."""
    from onnx import TensorProto, helper

    graph = model.graph
    pixels, *before, _ = graph.input
    count = len(before) + 1
    first, after, results = (graph.output[at * count : (at + 1) * count] for at in range(3))
    inside, behind = {each.name for each in before}, {"last"}
    start, body, end = [], [], []
    for node in graph.node:
        if inside.intersection(node.input):
            inside.update(filter(None, node.output))
            body.append(node)
        elif behind.intersection(node.input):
            behind.update(node.output)
            end.append(node)
        else:
            start.append(node)
    counters = [
        helper.make_tensor_value_info("turn", TensorProto.INT64, []),
        helper.make_tensor_value_info("before_0", TensorProto.BOOL, []),
    ]
    turns = helper.make_node("Constant", [], ["turns"], value_int=most_turns)
    loop = helper.make_node(
        "Loop",
        ["turns", *(each.name for each in first)],
        [*(f"{each.name}_final" for each in before[:-1]), "last"],
        body=helper.make_graph(body, "step", [*counters, *before], after),
    )
    nodes = [*start, turns, loop, *end]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, [pixels], results, graph.initializer))

"""Captions' features, computed once and kept on disk, so that memory holds only those in use."""

import json
import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from trainers.cache import cache_key
from trainers.engine.batches import Batch
from trainers.engine.context import Context
from trainers.engine.stamps import stamps
from trainers.errors import JobError
from trainers.text_to_motion.importing import read_checkpoint
from trainers.text_to_motion.published import files_of, find_run
from trainers.text_to_motion.text import clip
from trainers.text_to_motion.text.encoders import (
    Clip,
    Encoder,
    HashedWords,
    load_hugging_face,
    unusable,
)

CACHE_VERSION = 1
TOKENS_FILE, INDEX_FILE = "tokens.float16", "index.json"
CAPTIONS_TOGETHER = 64
#: Captions are padded to a multiple of this, since each shape needs a CUDA graph of its own.
TOKEN_GRAIN = 16
#: What the denoiser reads where a caption is left out.
NO_CAPTION = ""
#: Its features identify an encoder, whatever its name, format and precision.
PROBE = "a person walks in a circle"
PROBE_VALUES, PROBE_TOLERANCE = 32, 0.03


class CaptionFeatures:
    """Of a fixed set of captions, NO_CAPTION among them."""

    def __init__(self, folder: Path) -> None:
        index = json.loads((folder / INDEX_FILE).read_bytes())
        #: The encoder's `width` and `probe`, as a checkpoint notes them.
        self.encoder: dict[str, Any] = index["encoder"]
        self._padded: bool = index["padded"]
        #: Each caption's first token, count of tokens and pool index.
        self._places: dict[str, list[int]] = index["places"]
        tokens = np.asarray(np.memmap(folder / TOKENS_FILE, np.float16, "r"))
        self._tokens = tokens.reshape(-1, self.encoder["width"])

    def batch(self, captions: Sequence[str]) -> Batch:
        """`tokens`, `pool` and, unless the encoder's padding counts, the mask `real_tokens`."""
        starts, counts, pools = np.array([self._places[caption] for caption in captions]).T
        grain = 1 if self._padded else TOKEN_GRAIN
        positions = np.arange(math.ceil(counts.max() / grain) * grain)
        real = positions < counts[:, None]
        # Masked places repeat a caption's first token, which costs less than a second pass.
        tokens = self._tokens[starts[:, None] + positions * real]
        arrays = {"tokens": tokens, "pool": pools.copy()}
        arrays |= {} if self._padded else {"real_tokens": real}
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    def are_from(self, encoder: dict[str, Any]) -> bool:
        ours, theirs = np.array(self.encoder["probe"]), encoder.get("probe")
        return bool(self.encoder["width"] == encoder["width"]) and bool(
            theirs is None
            or np.linalg.norm(ours - theirs) <= PROBE_TOLERANCE * np.linalg.norm(ours)
        )

    def require(self, encoder: dict[str, Any]) -> None:
        if not self.are_from(encoder):
            raise JobError(
                "weights_mismatch",
                "config.text_encoder is no longer the encoder that the model was trained with; "
                "put that one back, or train on from these weights with the new one",
            )


class CaptionStore:
    """The job's `text_encoder`. It is loaded only if there is something new to encode."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._path = context.referenced("text_encoder")

    def cached(self, captions: Iterable[str]) -> CaptionFeatures:
        """Shared by all jobs on this machine."""
        distinct = _distinct(captions)
        files = list(map(str, files_of(self._path))) if self._path else []
        key = cache_key("captions", CACHE_VERSION, stamps(files, self._context), distinct)
        return CaptionFeatures(self._context.cached(key, lambda into: self._write(distinct, into)))

    def for_this_job(self, captions: Iterable[str]) -> CaptionFeatures:
        folder = self._context.task.folder / "captions"
        folder.mkdir()
        self._write(_distinct(captions), folder)
        return CaptionFeatures(folder)

    @cached_property
    def encoder(self) -> Encoder:
        path = self._path
        encoder: Encoder
        if path is None:
            encoder = HashedWords()
        elif (path / "config.json").is_file():
            encoder = load_hugging_face(path)
        elif run := find_run(path):
            encoder = Clip(clip.text_tower(read_checkpoint(run)))
        else:
            raise unusable("it holds no config.json")
        return encoder.to(self._context.device).eval()

    def _write(self, captions: list[str], folder: Path) -> None:
        encoder, device = self.encoder, self._context.device
        places, written = {}, 0
        exactly = torch.autocast(device.type, enabled=False)
        with torch.no_grad(), exactly, open(folder / TOKENS_FILE, "wb") as out:
            for start in range(0, len(captions), CAPTIONS_TOGETHER):
                self._context.advance(start, len(captions))
                chunk = captions[start : start + CAPTIONS_TOGETHER]
                for caption, (tokens, pool) in zip(chunk, encoder(chunk, device), strict=True):
                    out.write(tokens.half().cpu().numpy().tobytes())
                    places[caption] = written, len(tokens), pool
                    written += len(tokens)
            ((tokens, pool),) = encoder([PROBE], device)
        about = {"width": tokens.shape[1], "probe": tokens[pool, :PROBE_VALUES].tolist()}
        index = {"encoder": about, "padded": isinstance(encoder, Clip), "places": places}
        (folder / INDEX_FILE).write_text(json.dumps(index))


def _distinct(captions: Iterable[str]) -> list[str]:
    """By length, so that little of a batch is padding."""
    return sorted({NO_CAPTION, *captions}, key=lambda caption: (len(caption), caption))

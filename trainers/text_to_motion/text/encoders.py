"""Networks that turn captions into a vector for each token."""

import json
import math
import os
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from trainers.errors import JobError
from trainers.files import inside
from trainers.text_to_motion.captions import words_of
from trainers.text_to_motion.text import clip

#: Longer captions are cut. It is CLIP's limit, and far more than a motion's caption has.
MAX_TOKENS = clip.POSITIONS
CAUSE_CHARACTERS = 300


class Encoded(NamedTuple):
    #: (tokens, width)
    tokens: Tensor
    #: The token that sums the caption up.
    pool: int


class Encoder(nn.Module, ABC):
    @abstractmethod
    def forward(self, captions: Sequence[str], device: torch.device) -> list[Encoded]: ...


class HashedWords(Encoder):
    """Needs no download, and knows no language: each word is a fixed random vector."""

    WIDTH = 64

    def forward(self, captions: Sequence[str], device: torch.device) -> list[Encoded]:
        encoded = []
        for caption in captions:
            words = [*words_of(caption)[: MAX_TOKENS - 1], "<end>"]
            vectors = [
                self._vector(word) + self._vector(f"<{at}>") / 3 for at, word in enumerate(words)
            ]
            vectors[-1] = np.sum(vectors, axis=0) / math.sqrt(len(words))
            encoded.append(Encoded(torch.from_numpy(np.stack(vectors)), len(words) - 1))
        return encoded

    @staticmethod
    @lru_cache(2**14)
    def _vector(word: str) -> np.ndarray:
        # Trained weights depend on it, and only the raw stream is the same in every NumPy.
        bits = np.random.PCG64(zlib.crc32(word.encode())).random_raw(HashedWords.WIDTH)
        return np.where(bits & 1, 1.0, -1.0)


class Clip(Encoder):
    """Yields all 77 places. Published denoisers attend to the padded ones too."""

    def __init__(self, tower: nn.Module) -> None:
        super().__init__()
        self.tower, self._tokenize = tower, clip.tokenizer()

    def forward(self, captions: Sequence[str], device: torch.device) -> list[Encoded]:
        ids = self._tokenize(list(captions))
        states = self.tower(input_ids=ids.to(device)).last_hidden_state
        pools = (ids == clip.END).int().argmax(dim=1).tolist()
        return list(map(Encoded, states, pools))


class HuggingFace(Encoder):
    def __init__(self, model: nn.Module, tokenizer: Any) -> None:
        super().__init__()
        self.model, self._tokenizer = model, tokenizer

    def forward(self, captions: Sequence[str], device: torch.device) -> list[Encoded]:
        tokenized = self._tokenizer(list(captions), truncation=True, max_length=MAX_TOKENS)
        # Some tokenizers make nothing at all of an empty caption.
        rows = [torch.tensor(ids or [0]) for ids in tokenized["input_ids"]]
        ids = pad_sequence(rows, batch_first=True, padding_value=self._tokenizer.pad_token_id or 0)
        real = pad_sequence([torch.ones_like(row) for row in rows], batch_first=True)
        states = self.model(input_ids=ids.to(device), attention_mask=real.to(device))
        return [
            Encoded(state[: len(row)], len(row) - 1)
            for state, row in zip(states.last_hidden_state, rows, strict=True)
        ]


def load_hugging_face(folder: Path) -> Encoder:
    """Runs no code that the folder holds or names, reads nothing outside it and fetches nothing."""
    try:
        _refuse_outside_files(folder)
        encoder = _load(folder).eval()
        with torch.no_grad():
            encoder(["a trial"], torch.device("cpu"))
    except (JobError, MemoryError):
        raise
    except Exception as error:  # transformers has no common type for what is wrong with a folder.
        cause = " ".join(str(error).split())[:CAUSE_CHARACTERS]
        raise unusable(f"{type(error).__name__}: {cause}") from error
    return encoder


def _refuse_outside_files(folder: Path) -> None:
    """transformers opens some settings as paths, from the folder or from the working directory."""
    for file in *folder.glob("*config*.json"), *folder.glob("special_tokens_map.json"):
        for text in _strings(json.loads(file.read_bytes())):
            if os.path.isfile(text if inside(text) else folder / text):
                raise unusable(f"{file.name} names {text!r}, which is outside its folder")


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)


def _load(folder: Path) -> Encoder:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    safely: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
    config = transformers.AutoConfig.from_pretrained(folder, **safely)
    is_clip = config.model_type in ("clip", "clip_text_model")
    kind: Any = transformers.AutoModel
    if is_clip:
        kind, config = transformers.CLIPTextModel, config.get_text_config()
    elif type(config) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING:
        kind = transformers.AutoModelForTextEncoding
    # With any of these settings, a config can have kernels fetched from the hub and run.
    if any(
        getattr(each, "quantization_config", None) for each in (config, config.get_text_config())
    ):
        raise unusable("it is quantized")
    config._attn_implementation = config._experts_implementation = None
    config.return_dict = True
    model, loading = kind.from_pretrained(
        folder, config=config, dtype=torch.float32, output_loading_info=True, **safely
    )
    tokenizer = None if is_clip else transformers.AutoTokenizer.from_pretrained(folder, **safely)

    # transformers fills in what is missing with random weights, or with an empty vocabulary.
    if missing := sorted(key for key in loading["missing_keys"] if "pooler" not in key):
        raise unusable(f"it lacks weights such as {missing[0]}")
    if tokenizer is None:
        if (config.vocab_size, config.max_position_embeddings) != (clip.END + 1, clip.POSITIONS):
            raise unusable("it is a CLIP with other tokens than OpenAI's")
        return Clip(model)
    if len(tokenizer) < getattr(config, "vocab_size", math.inf) / 2:
        raise unusable("its tokenizer's files are missing, or it reads no text")
    return HuggingFace(model.get_encoder() if model.config.is_encoder_decoder else model, tokenizer)


def unusable(why: str) -> JobError:
    return JobError(
        "bad_weights",
        f"config.text_encoder cannot be used: {why}. "
        "Name a Hugging Face text model with its config.json, weights and tokenizer",
    )

"""Our networks trained as a Lightning user would: a Dataset, a DataLoader and torch's losses."""

import logging
import multiprocessing
import os
import time
import warnings
from pathlib import Path
from typing import Any

import lightning
import numpy as np
import torch
from lightning.pytorch.plugins.environments import LightningEnvironment
from PIL import Image
from torch import Tensor
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset

from trainers.text_recognition.codec import Codec, CtcCodec
from trainers.text_recognition.config import TextRecognitionConfig
from trainers.text_recognition.preprocessing import Resize
from trainers.text_recognition.trainer import TextRecognition


class Words(Dataset[tuple[Tensor, Tensor]]):
    def __init__(self, folder: Path, resize: Resize, codec: Codec) -> None:
        rows = [line.split("\t") for line in (folder / "gt_train.txt").read_text().splitlines()]
        self.files, self.resize = [folder / name for name, _ in rows], resize
        self.targets = torch.from_numpy(codec.encode([label for _, label in rows])).long()

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        pixels = self.resize(Image.open(self.files[index])).astype(np.float32)
        return torch.from_numpy(pixels).permute(2, 0, 1) / 127.5 - 1, self.targets[index]


class Recogniser(lightning.LightningModule):
    def __init__(self, ours: TextRecognition, window: int, tuned: bool) -> None:
        super().__init__()
        self.network, self.lr, self.window = ours.network, ours.config.optimizer.lr, window
        self.window_ends: list[float] = []
        self.layout = torch.channels_last if tuned else torch.contiguous_format
        if tuned:
            self.network.to(memory_format=torch.channels_last)
            for part in ours.compilable():
                part.compile()

    def training_step(self, batch: tuple[Tensor, Tensor], _index: int) -> Tensor:
        images, targets = batch
        logits = self.network(images.contiguous(memory_format=self.layout), targets).float()
        if isinstance(self.network.codec, CtcCodec):
            lengths = (targets != 0).sum(1)
            frames = torch.full_like(lengths, logits.shape[1])
            loss = functional.ctc_loss(
                logits.log_softmax(-1).transpose(0, 1), targets, frames, lengths
            )
        else:
            loss = functional.cross_entropy(logits.mT, targets[:, 1:], ignore_index=0)
        self.log("loss", loss)
        return loss

    def on_train_batch_end(self, outputs: Any, *_: Any) -> None:
        if self.global_step % self.window == 0:
            outputs["loss"].item()
            self.window_ends.append(time.perf_counter())

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), self.lr)


def fit(
    config: TextRecognitionConfig, folder: Path, device: str, steps: int, window: int, tuned: bool
) -> list[float]:
    """The time at the end of each window of steps."""
    warnings.simplefilter("ignore")
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder / "peer-cache")
    width = config.image_width or 80
    ours = TextRecognition(
        config, {"charset": config.characters(), "image_width": width, "fold_case": True}
    )
    words = Words(folder / "words", ours.resize, ours.codec)
    loading: dict[str, Any] = {}
    if tuned:
        torch.set_float32_matmul_precision("high")
        loading = {
            "num_workers": max(1, (os.cpu_count() or 1) - 2),
            "multiprocessing_context": multiprocessing.get_context("fork"),
            "persistent_workers": True,
            "pin_memory": device == "cuda",
        }
    model = Recogniser(ours, window, tuned)
    lightning.Trainer(
        accelerator=device,
        devices=1,
        max_steps=steps,
        precision="bf16-mixed" if tuned else "32-true",
        benchmark=tuned or None,
        gradient_clip_val=config.optimizer.clip,
        default_root_dir=folder,
        enable_progress_bar=False,
        enable_model_summary=False,
        # Or Lightning would start MPI wherever mpi4py is installed.
        plugins=[LightningEnvironment()],
    ).fit(model, DataLoader(words, config.batch_size, shuffle=True, drop_last=True, **loading))
    return model.window_ends

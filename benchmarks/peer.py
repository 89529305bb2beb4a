"""Our networks and losses trained as a Lightning user would, from a Dataset and a DataLoader."""

import logging
import multiprocessing
import os
import time
import warnings
from dataclasses import replace
from typing import Any

import lightning
import numpy as np
import torch
from lightning.pytorch.plugins.environments import LightningEnvironment
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from benchmarks.machine import CORES
from trainers.engine.batches import Batch, Draws, Keys, Plan
from trainers.engine.compiling import compile_in_place
from trainers.engine.context import Context, Send
from trainers.engine.gauges import Gauges
from trainers.engine.gru import Gru
from trainers.engine.model import AnyTrainer, build_trainer, trainer_class
from trainers.engine.optimizers import Group
from trainers.protocol import Metrics, Task
from trainers.reid.augmentation import MEAN, STD


class Crops(Dataset[Batch]):
    def __init__(self, ours: AnyTrainer) -> None:
        self.ours = ours

    def __getitem__(self, key: Any) -> Batch:
        ours = self.ours
        index, row = ours.data.splits["train"].locate(int(key))
        targets = ours.codec.encode([ours.policy.target(index.labels[row])], ours.data.longest)
        pixels = np.array(ours.resize(Image.open(index.picture(row))))
        return {"pixels": torch.from_numpy(pixels), "targets": torch.from_numpy(targets[0])}


class People(Dataset[Batch]):
    def __init__(self, ours: AnyTrainer, task: Task) -> None:
        self.data, self.root = ours.data, task.dataset
        size = ours.config.image_size
        self.transform = transforms.Compose(
            [
                transforms.RandomResizedCrop(size, (0.64, 1), (1 / 3, 1 / 2)),
                transforms.RandomHorizontalFlip(),
                transforms.ToTensor(),
                transforms.Normalize(MEAN, STD),
            ]
        )

    def __getitem__(self, key: Any) -> Batch:
        image = Image.open(self.root / self.data.train.entries[key[0]].file).convert("RGB")
        label = torch.tensor(self.data.labels[key[0]])
        return {"pixels": self.transform(image), "labels": label, "repeats": torch.zeros(())}


class Batches(Dataset[Batch]):
    """For motion and video the peer reads our cache, with its stored flow and text features."""

    def __init__(self, ours: AnyTrainer, plan: list[Keys]) -> None:
        self.ours, self.plan = ours, plan

    def __len__(self) -> int:
        return len(self.plan)

    def __getitem__(self, step: int) -> Batch:
        keys = self.plan[step]
        return self.ours.load(keys, Draws(0, step, slice(0, len(keys))))


class Module(lightning.LightningModule):
    def __init__(self, ours: AnyTrainer, tuned: bool, hear: Send) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.ours, self.tuned, self.hear = ours, tuned, hear
        self.groups = {
            name: [p for g in each.parameters for p in (g.parameters if type(g) is Group else [g])]
            for name, each in ours.optimizers().items()
        }

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        lr, fused = self.ours.config.optimizer.lr, self.tuned or None
        return [torch.optim.Adam(each, lr, fused=fused) for each in self.groups.values()]

    def on_train_start(self) -> None:
        self.gauges = Gauges(self.device)

    def training_step(self, batch: Batch, index: int) -> None:
        if self.tuned and batch.get("pixels", torch.zeros(0)).is_floating_point():
            batch = {k: _channels_last(v) for k, v in batch.items()}
        loss = self.ours.step(batch, self.update)["loss"]
        self.log("loss", loss)
        if (index + 1) % self.ours.config.log_every == 0:
            values = {"train/loss": loss.item()} | self.gauges.values()
            self.hear(Metrics(index + 1, time.time(), values))

    def update(self, name: str, loss: Tensor) -> None:
        optimizer = self.trainer.optimizers[list(self.groups).index(name)]
        with torch.autocast(self.device.type, enabled=False):
            self.manual_backward(loss, inputs=self.groups[name])
            if clip := self.ours.config.optimizer.clip:
                nn.utils.clip_grad_norm_(self.groups[name], clip)
            optimizer.step()
            optimizer.zero_grad()
        torch.clear_autocast_cache()


def _channels_last(tensor: Tensor) -> Tensor:
    return tensor.contiguous(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor


def fit(task: Task, steps: int, hear: Send, *, tuned: bool) -> None:
    """Tuned: bf16, TF32, channels-last, compilation, fused Adam and loader processes."""
    warnings.simplefilter("ignore")
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(task.cache.root / "compiled_by_peer")
    with Context(replace(task, device="cpu"), lambda _: None, lambda *_: False) as context:
        prepared = trainer_class(task.descriptor).prepare(context.config, context)
        ours = build_trainer(context.config, prepared.facts, context)
        ours.data = prepared.data
        for layer in ours.modules():
            if isinstance(layer, Gru):
                layer.__class__ = nn.GRU
        loader = _loader(ours, task, steps, tuned)
        if tuned:
            torch.set_float32_matmul_precision("high")
            compile_in_place(ours.compilable(), fixed_shapes=True)
        else:
            for parameter in ours.parameters():
                parameter.data = parameter.data.clone(memory_format=torch.contiguous_format)
        module = Module(ours, tuned, hear)
        lightning.Trainer(
            accelerator=task.device,
            devices=1,
            max_epochs=1,
            precision="bf16-mixed" if tuned else "32-true",
            benchmark=tuned or None,
            default_root_dir=task.folder,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            # Or Lightning would start MPI wherever mpi4py is installed.
            plugins=[LightningEnvironment()],
        ).fit(module, loader)


def _loader(ours: AnyTrainer, task: Task, steps: int, tuned: bool) -> DataLoader[Batch]:
    plan = list(map(Plan(ours.plan, 0).keys, range(1, steps + 1)))
    options: dict[str, Any] = {}
    if tuned:
        options = {
            "num_workers": max(1, CORES - 2),
            "multiprocessing_context": multiprocessing.get_context("fork"),
            "pin_memory": task.device == "cuda",
        }
    if task.descriptor.name == "text_recognition":
        return DataLoader(Crops(ours), batch_sampler=plan, **options)
    if task.descriptor.name == "reid":
        ours.inputs = nn.Identity()
        return DataLoader(People(ours, task), batch_sampler=plan, **options)
    return DataLoader(Batches(ours, plan), batch_size=None, **options)

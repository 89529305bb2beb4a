"""Fine-tunes a timm network on a folder of class folders. See docs/own-trainers.md."""

import timm
import torch
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from traindock import DatasetTrainer, Field, TrainerConfig, open_image


class Config(TrainerConfig):
    network: str = Field("resnet18", pattern=r"^\w+$", description="One of timm.list_models().")
    pretrained: bool = Field(True, description="Start from timm's weights, which are downloaded.")
    size: int = Field(224, ge=16, le=1024, description="The pictures' side, in pixels.")
    model_keys = frozenset({"network", "size"})


def transform(size, training):
    varied = [v2.RandomResizedCrop(size, scale=(0.5, 1)), v2.RandomHorizontalFlip()]
    steps = varied if training else [v2.Resize(size), v2.CenterCrop(size)]
    return v2.Compose([lambda image: image.convert("RGB"), *steps, v2.PILToTensor()])


class ImageClassification(DatasetTrainer[Config]):
    """Sorts pictures into the classes that their folders are named for."""

    name, predicts_from = "image_classification", "image"
    best = {"accuracy": "max", "loss": "min"}
    channels_last = graphable = True
    presets = {
        "default": {"epochs": 10, "optimizer": {"lr": 5e-4}, "schedule": {"name": "one_cycle"}},
        "tiny": {"steps": 60, "network": "test_resnet", "pretrained": False, "size": 32},
    }

    @classmethod
    def dataset(cls, config, path, training):
        return ImageFolder(path, transform(config.size, training), loader=open_image)

    def __init__(self, config, facts):
        super().__init__(config, facts)
        self.network = timm.create_model(config.network, num_classes=len(facts["classes"]))

    def load_pretrained(self, context):
        if self.config.pretrained and context.from_scratch:
            classes = len(self.facts["classes"])
            self.network = timm.create_model(self.config.network, True, num_classes=classes)

    def forward(self, pixels):
        return self.network((pixels / 255 - 0.45) / 0.225)

    def compute_loss(self, batch):
        logits, labels = self(batch[0]), batch[1]
        loss = torch.nn.functional.cross_entropy(logits, labels)
        return {"loss": loss, "accuracy": logits.argmax(1) == labels}

    def read(self, file):
        return transform(self.config.size, False)(open_image(file))

    def answer(self, pixels):
        for confidence, label in zip(*self(pixels).softmax(1).max(1), strict=True):
            yield {"class": self.facts["classes"][label], "confidence": confidence}

    @staticmethod
    def write_sample(folder, samples):
        for number in range(samples):
            pixels = 0.7 * torch.rand(3, 48, 48) + 0.3 * torch.eye(3)[number % 3, :, None, None]
            (path := folder / ("red", "green", "blue")[number % 3]).mkdir(exist_ok=True)
            v2.functional.to_pil_image(pixels).save(path / f"{number}.png")

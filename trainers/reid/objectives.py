"""What each `config.loss` minimises, with all that it keeps for each training identity."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn
from torch.nn import functional

from trainers.engine.ranks import gather
from trainers.reid import losses
from trainers.reid.config import Loss, ReidConfig
from trainers.reid.networks.head import Features, faint_linear


class Objective(nn.Module, ABC):
    def __init__(self, config: ReidConfig, size: int, identities: int) -> None:
        super().__init__()
        self.config = config

    @abstractmethod
    def forward(self, features: Features, labels: Tensor) -> dict[str, Tensor]:
        """`loss`, `precision` and any parts of the loss. Changes nothing."""

    def remember(self, features: Features, labels: Tensor, repeats: int) -> None:
        """After the backward pass. No identity is in the batch more than `repeats` times."""

    def retrieval(self, features: Features) -> Tensor:
        """What a gallery is ranked by."""
        return features.embedding


class Softmax(Objective):
    def __init__(self, config: ReidConfig, size: int, identities: int) -> None:
        super().__init__(config, size, identities)
        self.classifier = faint_linear(size, identities)

    def forward(self, features: Features, labels: Tensor) -> dict[str, Tensor]:
        logits = self.classifier(features.embedding)
        loss, precision = losses.classification(logits, labels, self.config.label_smoothing)
        return {"loss": loss, "precision": precision}

    def retrieval(self, features: Features) -> Tensor:
        by_logits = self.config.retrieve_with == "logits"
        return self.classifier.forward(features.embedding) if by_logits else features.embedding


class Oim(Objective):
    table: Tensor

    def __init__(self, config: ReidConfig, size: int, identities: int) -> None:
        super().__init__(config, size, identities)
        self.register_buffer("table", torch.zeros(identities, size))

    def forward(self, features: Features, labels: Tensor) -> dict[str, Tensor]:
        logits = losses.oim_logits(features.embedding, self.table, self.config.oim_scale)
        loss, precision = losses.classification(logits, labels)
        return {"loss": loss, "precision": precision}

    def remember(self, features: Features, labels: Tensor, repeats: int) -> None:
        seen = gather(features.embedding.detach()), gather(labels)
        losses.update_oim_table(self.table, *seen, self.config.oim_momentum, repeats)


class Triplet(Objective):
    def forward(self, features: Features, labels: Tensor) -> dict[str, Tensor]:
        everyone = gather(features.embedding), gather(labels)
        loss, precision = losses.batch_hard_triplet(*everyone, self.config.margin)
        return {"loss": loss, "precision": precision}


class Strong(Objective):
    """Luo et al. 2019: distances are trained before the head's batch norm, angles after it."""

    centres: Tensor

    def __init__(self, config: ReidConfig, size: int, identities: int) -> None:
        super().__init__(config, size, identities)
        self.classifier = faint_linear(size, identities, bias=False)
        self.register_buffer("centres", torch.randn(identities, size))

    def forward(self, features: Features, labels: Tensor) -> dict[str, Tensor]:
        config, logits = self.config, self.classifier(features.embedding)
        identity, precision = losses.classification(logits, labels, config.label_smoothing)
        triplet, _ = losses.batch_hard_triplet(gather(features.raw), gather(labels), config.margin)
        centre = losses.centre_loss(features.raw, self.centres, labels)
        return {
            "loss": identity + triplet + config.centre_weight * centre,
            "precision": precision,
            "identity_loss": identity,
            "triplet_loss": triplet,
            "centre_loss": centre,
        }

    def remember(self, features: Features, labels: Tensor, repeats: int) -> None:
        losses.update_centres(self.centres, gather(features.raw.detach()), gather(labels))

    def retrieval(self, features: Features) -> Tensor:
        return functional.normalize(features.embedding)


OBJECTIVES: dict[Loss, type[Objective]] = {
    "strong": Strong,
    "softmax": Softmax,
    "oim": Oim,
    "triplet": Triplet,
}

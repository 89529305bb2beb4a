"""The losses, as tensor operations of fixed shapes that never wait for the device.

Features are (batch, size) and labels (batch,).
"""

import torch
from torch import Tensor
from torch.nn import functional

#: The rate of the plain SGD that moves the centres (Luo et al. 2019).
CENTRE_LR = 0.5


def classification(logits: Tensor, labels: Tensor, smoothing: float = 0) -> tuple[Tensor, Tensor]:
    """Cross-entropy, and the share of samples that are classified right."""
    loss = functional.cross_entropy(logits, labels, label_smoothing=smoothing)
    return loss, (logits.argmax(1) == labels).float().mean()


def batch_hard_triplet(features: Tensor, labels: Tensor, margin: float) -> tuple[Tensor, Tensor]:
    """Hermans et al. 2017. The loss, and the share of anchors whose matches all come first."""

    def distance_to(others: Tensor) -> Tensor:
        return (features - features.index_select(0, others)).square().sum(1).clamp(min=1e-12).sqrt()

    # A matrix product is exact enough to choose the pairs, but not to measure near ones.
    rough = torch.cdist(features.detach(), features.detach())
    same = labels[:, None] == labels
    farthest_match = distance_to(rough.masked_fill(~same, -1).argmax(1))
    nearest_stranger = distance_to(rough.masked_fill(same, torch.inf).argmin(1))
    loss = (farthest_match - nearest_stranger + margin).relu().mean()
    return loss, (nearest_stranger > farthest_match).float().mean()


def oim_logits(features: Tensor, table: Tensor, scale: float) -> Tensor:
    """Xiao et al. 2017. table: (identities, size)."""
    return scale * features @ table.T


@torch.no_grad()
def update_oim_table(
    table: Tensor, features: Tensor, labels: Tensor, momentum: float, rounds: int
) -> None:
    """Mix each sample into its identity's row, as if one after the other in batch order.

    Round r mixes in the r-th sample of every identity at once, so `rounds` must be at least the
    most samples that one identity has in the batch.
    """
    same = labels[:, None] == labels
    # Every sample works out its identity's row, so those that share one write the same values.
    is_fellow, fellows = same.byte().sort(dim=1, descending=True, stable=True)
    rows = table[labels]
    for turn in range(min(rounds, len(labels))):
        mixed = functional.normalize(features[fellows[:, turn]].lerp(rows, momentum))
        rows = torch.where(is_fellow[:, turn, None] > 0, mixed, rows)
    table.index_copy_(0, labels, rows)


def centre_loss(features: Tensor, centres: Tensor, labels: Tensor) -> Tensor:
    """Wen et al. 2016. centres: (identities, size)."""
    return (features - centres[labels]).square().sum(1).mean()


@torch.no_grad()
def update_centres(centres: Tensor, features: Tensor, labels: Tensor) -> None:
    """A step down the gradient of `centre_loss`."""
    centres.index_add_(0, labels, features - centres[labels], alpha=2 * CENTRE_LR / len(labels))

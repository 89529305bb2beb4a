"""Any collated batch as the flat dict of tensors that the engine moves and records."""

from typing import Any

from torch import Tensor
from torch.utils._pytree import TreeSpec, tree_flatten, tree_unflatten

from trainers.engine.batches import Batch
from trainers.errors import JobError


class FirstName(str):
    """The first tensor's name carries the rest of the batch: its structure, and text in it."""

    structure: TreeSpec
    others: dict[int, Any]


def flatten(collated: Any) -> Batch:
    leaves, structure = tree_flatten(collated)
    tensors = [(str(at), leaf) for at, leaf in enumerate(leaves) if isinstance(leaf, Tensor)]
    if not tensors:
        raise JobError(
            "trainer_error",
            f"a batch ({type(collated).__name__}) holds no tensor; have the dataset or `collate` "
            "give tensors, in plain tuples, lists and dicts",
        )
    first = FirstName(tensors[0][0])
    first.structure = structure
    first.others = {at: leaf for at, leaf in enumerate(leaves) if not isinstance(leaf, Tensor)}
    return dict([(first, tensors[0][1]), *tensors[1:]])


def _first(batch: Batch) -> FirstName:
    return next(name for name in batch if isinstance(name, FirstName))


def beside_tensors(batch: Batch) -> list[Any]:
    return list(_first(batch).others.values())


def unflatten(batch: Batch) -> Any:
    first = _first(batch)
    leaves = first.others | {int(name): tensor for name, tensor in batch.items()}
    return tree_unflatten([leaves[at] for at in range(len(leaves))], first.structure)

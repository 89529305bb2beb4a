"""A submission's look at its dataset. It is most of the cost, so none is taken twice."""

from app.backend import Backend
from app.errors import Invalid
from app.services.datasets import dataset_folder
from app.tables import Dataset
from trainers.config import Kind, TrainerConfig
from trainers.descriptor import Descriptor
from trainers.errors import DataError

#: What a search varies, and no layout depends on.
UNRELATED = {"steps", "epochs", "seed", "optimizer", "schedule"}
LOOKS_REMEMBERED = 1000

_passed: set[int] = set()


def check_layout(
    backend: Backend,
    name: str | None,
    dataset: Dataset | None,
    descriptor: Descriptor,
    kind: Kind,
    config: TrainerConfig,
) -> None:
    # What lies under a key in the storage never changes, whereas a user's folder may.
    key = dataset and dataset.key
    asked = config.model_dump_json(exclude=UNRELATED)
    look = hash((key, descriptor.name, descriptor.version, kind, asked))
    if key and look in _passed:
        return
    try:
        with dataset_folder(backend, name, peek=True) as folder:
            descriptor.check_dataset(kind, config, folder)
    except DataError as error:
        raise Invalid({error.field: str(error)}) from None
    except OSError as error:
        raise Invalid({"dataset": f"cannot read {error.filename}: {error.strerror}"}) from None
    if len(_passed) >= LOOKS_REMEMBERED:
        _passed.clear()
    _passed.add(look)

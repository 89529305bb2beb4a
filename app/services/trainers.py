"""The trainers that this server offers."""

from app.errors import Invalid, NotFound
from app.schemas.catalogue import TrainerView
from trainers.descriptor import Descriptor
from trainers.registry import TRAINERS
from trainers.strict import suggest


def get_descriptor(name: str | None, field: str) -> Descriptor:
    """The trainer that a request's `field` names."""
    if name not in TRAINERS:
        raise Invalid({field: _unknown(name)})
    return TRAINERS[name]


def _unknown(name: str | None) -> str:
    what = f"there is no trainer {name!r}" if name else "name a trainer"
    return f"{what}; {suggest(name or '', list(TRAINERS))}"


def describe_trainer(name: str) -> TrainerView:
    if name not in TRAINERS:
        raise NotFound(_unknown(name))
    descriptor = TRAINERS[name]
    return TrainerView.model_validate(
        vars(descriptor) | {"config_schema": descriptor.config.model_json_schema()}
    )

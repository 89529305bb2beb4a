"""Config values that name outside weights, so that the server can see to them for any trainer."""

import re
from dataclasses import dataclass

HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
#: Among the settings that published files imply: the model's own name, for a part that they hold.
ITSELF = "@itself"


@dataclass(frozen=True)
class Reference:
    """Annotates a field of a trainer's config."""

    #: The value is a job or a model of this trainer. Without one, it is any uploaded model,
    #: a Hugging Face name or an absolute path.
    trainer: str | None = None
    #: Checkpoints hold these weights, so only the job that first takes them in needs them.
    carried: bool = False
    #: Other kinds of job inherit the value with a config, but do not use it.
    kinds: tuple[str, ...] = ("train", "evaluate", "predict")

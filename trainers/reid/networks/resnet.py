"""torchvision's ResNets without their classifier, and their ImageNet weights."""

from collections import OrderedDict
from collections.abc import Mapping

from torch import Tensor, nn
from torchvision.models import get_model

from trainers.errors import JobError
from trainers.fitting import require_fit


def resnet(name: str, last_stride: int) -> tuple[nn.Sequential, int]:
    """The trunk, and the channels of its feature map."""
    whole = get_model(name, num_classes=1)
    for layer in whole.layer4.modules():
        if isinstance(layer, nn.Conv2d) and layer.stride == (2, 2):
            layer.stride = last_stride, last_stride
    layers = OrderedDict(whole.named_children())
    del layers["avgpool"], layers["fc"]
    return nn.Sequential(layers), whole.fc.in_features


def load_imagenet(trunk: nn.Module, tensors: Mapping[str, Tensor], source: str, name: str) -> None:
    """`source` and `name` say, for the error, which weights and which network these are."""

    def compared(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
        # Files from before PyTorch 0.4.1 have no counters.
        return {
            key: tensor
            for key, tensor in state.items()
            if not key.startswith("fc.") and not key.endswith("num_batches_tracked")
        }

    if others := [key for key, value in tensors.items() if not isinstance(value, Tensor)]:
        raise JobError(
            "bad_weights",
            f"config.pretrained: {source} holds {others[0]!r}, which is no tensor; "
            "save the network's state dict alone",
        )
    refusal = f"config.pretrained: {source} is no {name} as torchvision and timm save it"
    require_fit(compared(trunk.state_dict()), compared(tensors), refusal)
    trunk.load_state_dict(tensors, strict=False)

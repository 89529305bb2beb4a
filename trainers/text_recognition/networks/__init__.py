"""The six networks, by the names that `config.network` takes."""

from collections.abc import Callable
from typing import Any

from trainers.text_recognition.config import Network, TextRecognitionConfig
from trainers.text_recognition.networks.crnn import Crnn
from trainers.text_recognition.networks.dan import Dan
from trainers.text_recognition.networks.fan import Fan
from trainers.text_recognition.networks.grcnn import Grcnn
from trainers.text_recognition.networks.recogniser import Recogniser
from trainers.text_recognition.networks.sar import Sar
from trainers.text_recognition.networks.satrn import Satrn

__all__ = ["NETWORKS", "Recogniser"]

NETWORKS: dict[Network, Callable[[TextRecognitionConfig, str], Recogniser[Any]]] = {
    "crnn": Crnn,
    "grcnn": Grcnn,
    "fan": Fan,
    "sar": Sar,
    "dan": Dan,
    "satrn": Satrn,
}

"""The trainers that a job can name."""

from trainers.descriptor import Descriptor
from trainers.text_recognition.descriptor import TEXT_RECOGNITION

TRAINERS: dict[str, Descriptor] = {each.name: each for each in [TEXT_RECOGNITION]}

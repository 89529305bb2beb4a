"""The evaluator of Guo et al., "Generating Diverse and Natural 3D Human Motions From Text"."""

import torch
from torch import Tensor, nn

from trainers.engine.gru import Gru
from trainers.text_to_motion.evaluator.words import CLASSES
from trainers.text_to_motion.skeletons import CONTACTS

WORD_WIDTH = 300
#: The frames that make one movement.
STRIDE = 4
SLOPE = 0.2


def _initialise(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.Linear | nn.Conv1d | nn.ConvTranspose1d):
            assert layer.bias is not None
            nn.init.xavier_normal_(layer.weight)
            nn.init.zeros_(layer.bias)


class MovementEncoder(nn.Module):
    def __init__(self, features: int, width: int, dropout: float) -> None:
        super().__init__()
        self.main = nn.Sequential()
        for channels in features - CONTACTS, width:
            convolution = nn.Conv1d(channels, width, 4, stride=2, padding=1)
            self.main.extend([convolution, nn.Dropout(dropout), nn.LeakyReLU(SLOPE)])
        self.out_net = nn.Linear(width, width)

    def forward(self, motion: Tensor) -> Tensor:
        """(batch, frames, features) to (batch, frames / STRIDE, width)."""
        movements: Tensor = self.out_net(self.main(motion[..., :-CONTACTS].mT).mT)
        return movements


class MovementDecoder(nn.Module):
    """Serves only to train the encoder."""

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.main = nn.Sequential()
        for channels in width, features:
            convolution = nn.ConvTranspose1d(width, channels, 4, stride=2, padding=1)
            self.main.extend([convolution, nn.LeakyReLU(SLOPE)])
        self.out_net = nn.Linear(features, features)
        _initialise(self)

    def forward(self, movements: Tensor) -> Tensor:
        motion: Tensor = self.out_net(self.main(movements.mT).mT)
        return motion


class SequenceEncoder(nn.Module):
    """A bidirectional GRU as two plain ones: packing sequences would wait for the GPU."""

    def __init__(self, input_width: int, width: int, output_width: int) -> None:
        super().__init__()
        self.input_emb = nn.Linear(input_width, width)
        self.hidden = nn.Parameter(torch.randn(2, 1, width))
        self.grus = nn.ModuleList(Gru(width, width) for _ in range(2))
        self.output_net = nn.Sequential(
            nn.Linear(2 * width, width),
            nn.LayerNorm(width),
            nn.LeakyReLU(SLOPE),
            nn.Linear(width, output_width),
        )

    def summarise(self, sequence: Tensor, lengths: Tensor) -> Tensor:
        """sequence: (batch, steps, input_width), of which the first `lengths` steps count."""
        forwards, last = self.input_emb(sequence), lengths[:, None, None] - 1
        steps = torch.arange(sequence.shape[1], device=sequence.device)[:, None]
        backwards = forwards.take_along_dim((last - steps).clamp(min=0), dim=1)
        finals = []
        for gru, read, start in zip(self.grus, (forwards, backwards), self.hidden, strict=True):
            states, _ = gru(read.float(), start.repeat(1, len(read), 1))
            finals.append(states.take_along_dim(last, dim=1)[:, 0])
        embedding: Tensor = self.output_net(torch.cat(finals, dim=1))
        return embedding.float()


class MotionEncoder(SequenceEncoder):
    def __init__(self, width: int) -> None:
        super().__init__(width, 2 * width, width)

    def forward(self, movements: Tensor, frames: Tensor) -> Tensor:
        return self.summarise(movements, frames // STRIDE)


class TextEncoder(SequenceEncoder):
    def __init__(self, width: int, words: int) -> None:
        super().__init__(WORD_WIDTH, width, width)
        self.word_vectors = nn.Embedding(words, WORD_WIDTH)
        self.pos_emb = nn.Linear(CLASSES, WORD_WIDTH)

    def forward(self, words: Tensor, classes: Tensor, counts: Tensor) -> Tensor:
        one_hot = classes[..., None] == torch.arange(CLASSES, device=classes.device)
        return self.summarise(self.word_vectors(words) + self.pos_emb(one_hot.float()), counts)


class Evaluator(nn.Module):
    def __init__(self, features: int, words: int, width: int, dropout: float) -> None:
        super().__init__()
        self.movement_encoder = MovementEncoder(features, width, dropout)
        self.motion_encoder = MotionEncoder(width)
        self.text_encoder = TextEncoder(width, words)
        _initialise(self)

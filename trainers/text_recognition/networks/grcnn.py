"""GRCNN (Wang and Hu 2017): gated recurrent convolutions under the CTC head."""

from torch import Tensor, nn

from trainers.text_recognition.config import TextRecognitionConfig
from trainers.text_recognition.networks.layers import conv_norm_relu, pool_keeping_width
from trainers.text_recognition.networks.recogniser import CtcRecogniser

ITERATIONS = 5


class Iteration(nn.Module):
    """The batch norms of one iteration. All iterations share the convolutions."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gate_input, self.gate_state, self.input, self.state, self.gated = (
            nn.BatchNorm2d(channels) for _ in range(5)
        )

    def forward(self, gate_input: Tensor, gate_state: Tensor, fed: Tensor, state: Tensor) -> Tensor:
        gate = (self.gate_input(gate_input) + self.gate_state(gate_state)).sigmoid_()
        total: Tensor = self.input(fed) + self.gated(gate * self.state(state))
        return total.relu_()


class GatedRecurrentConv(nn.Module):
    def __init__(self, inputs: int, channels: int) -> None:
        super().__init__()
        self.gate_input = nn.Conv2d(inputs, channels, 1, bias=False)
        self.gate_state = nn.Conv2d(channels, channels, 1, bias=False)
        self.input = nn.Conv2d(inputs, channels, 3, padding=1, bias=False)
        self.state = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(channels)
        self.iterations = nn.ModuleList(Iteration(channels) for _ in range(ITERATIONS))

    def forward(self, features: Tensor) -> Tensor:
        gate_input, fed = self.gate_input(features), self.input(features)
        state: Tensor = self.norm(fed).relu_()
        for iteration in self.iterations:
            state = iteration(gate_input, self.gate_state(state), fed, self.state(state))
        return state


class Grcnn(CtcRecogniser):
    def __init__(self, config: TextRecognitionConfig, charset: str) -> None:
        c64, c128, c256, c512 = map(config.scaled, (64, 128, 256, 512))
        backbone = nn.Sequential(
            nn.Conv2d(config.channels, c64, 3, padding=1, bias=False),
            nn.MaxPool2d(2),
            nn.BatchNorm2d(c64) if config.batch_norm else nn.Identity(),
            nn.ReLU(),
            GatedRecurrentConv(c64, c64),
            nn.MaxPool2d(2),
            GatedRecurrentConv(c64, c128),
            pool_keeping_width(),
            GatedRecurrentConv(c128, c256),
            pool_keeping_width(),
            conv_norm_relu(c256, c512, 2, bias=False),
        )
        super().__init__(config, charset, backbone)

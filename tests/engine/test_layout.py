import torch
from torch import nn
from torch.testing import assert_close

from trainers.engine.layout import use_channels_last


def test_a_narrow_strided_pointwise_convolution_keeps_its_results_without_a_stride():
    layer, images = nn.Conv2d(4, 8, 1, stride=(2, 3)), torch.randn(2, 4, 7, 11)
    before = layer(images)
    use_channels_last(layer)
    assert layer.stride == (1, 1)
    assert_close(layer(images), before)

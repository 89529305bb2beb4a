import weakref

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torchvision.ops import deform_conv2d

from trainers.video_inpainting.clips import Clips
from trainers.video_inpainting.descriptor import FLOW_COMPLETION, VIDEO_INPAINTING
from trainers.video_inpainting.filling import fill_flows, fill_from_borders
from trainers.video_inpainting.flow_trainer import FlowCompletion, with_edges
from trainers.video_inpainting.metrics import HIGHEST_PSNR, psnr, ssim
from trainers.video_inpainting.networks.correction import span_rows
from trainers.video_inpainting.networks.flow_completion import FlowCompleter
from trainers.video_inpainting.networks.i3d import I3d
from trainers.video_inpainting.networks.layers import DeformableAlignment
from trainers.video_inpainting.networks.transformer import Windows
from trainers.video_inpainting.streaming import Frame
from trainers.video_inpainting.trainer import VideoInpainting


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def tiny(descriptor, **changes):
    config = descriptor.config(**descriptor.presets["tiny"] | changes)
    if descriptor is FLOW_COMPLETION:
        return FlowCompletion(config, {})
    facts = {"discriminator": "3d", "flow_completer": {"width_factor": 0.0625}}
    return VideoInpainting(config, facts)


def random_batch(config, clips=2):
    masks = torch.zeros(clips, config.clip_frames, 32, 48, dtype=torch.uint8)
    masks[..., 8:20, 10:30] = 1
    flows = torch.randn(clips, config.local_frames - 1, 2, 2, 32, 48).half()
    pixels = torch.randint(256, (*masks.shape, 3), dtype=torch.uint8)
    return with_edges({"pixels": pixels, "masks": masks, "flows": flows})


def test_the_alignment_is_torchvisions_deformable_convolution():
    align = DeformableAlignment(32, 16, 5, reach=3)
    torch.nn.init.normal_(align.conv_offset[-1].weight)
    features, condition, flow = (torch.randn(2, channels, 7, 9) for channels in (32, 5, 2))
    offsets, modulation = align.conv_offset(condition).split(36, dim=1)
    offsets = 3 * offsets.tanh() + flow.flip(1).repeat(1, 18, 1, 1)
    wanted = deform_conv2d(
        features, offsets, align.weight, align.bias, 1, 1, 1, modulation.sigmoid()
    )
    assert_close(align(features, condition, flow), wanted)


def test_a_masked_window_sees_itself_and_its_ring_on_a_large_grid():
    surroundings = Windows(torch.zeros(1, 1, 1, 60, 108)).surroundings
    ring = [
        (row, column)
        for row in range(-3, 8)
        for column in range(-5, 14)
        if (row != 2 and column != 4) or (0 <= row < 5 and 0 <= column < 9)
    ]
    for window, seen in enumerate(surroundings.tolist()):
        top, left = 5 * (window // 4), 9 * (window % 4)
        assert sorted(seen) == sorted((top + y) % 20 * 36 + (left + x) % 36 for y, x in ring)


def test_the_fill_continues_a_slope_and_never_reads_the_hole():
    slope = torch.linspace(0, 1, 50).expand(1, 2, 37, 50)
    mask = torch.zeros(1, 1, 37, 50)
    mask[..., 9:27, 14:37] = 1
    filled = fill_from_borders(slope.masked_fill(mask > 0, torch.nan), mask)
    assert_close(filled, slope, atol=0.05, rtol=0)
    assert (filled * (1 - mask)).equal(slope * (1 - mask))
    assert not fill_from_borders(slope, torch.ones_like(mask)).any()


def test_rows_are_spanned_between_the_sides_of_each_hole():
    values = torch.tensor([[9.0, 1, 9, 9, 4, 9, 2, 9]])
    spanned = span_rows(values, values == 9)
    assert_close(spanned, torch.tensor([[1.0, 1, 2, 3, 4, 3, 2, 2]]))


@torch.no_grad()
def test_untrained_networks_that_start_from_the_fill_give_the_fill():
    trainer = tiny(VIDEO_INPAINTING, reference_frames=0)
    frames, masks, flows = Clips.of(random_batch(trainer.config))
    completer = FlowCompleter(0.125, start_from_fill=True)
    assert_close(completer(flows, masks).completed, fill_flows(flows, masks))
    painted = trainer.generator(frames * (1 - masks), masks, masks, flows)
    assert_close(painted, fill_from_borders(frames, masks))


@pytest.mark.parametrize("descriptor", [FLOW_COMPLETION, VIDEO_INPAINTING], ids=lambda d: d.name)
class TestStep:
    @pytest.mark.parametrize("level", [0, 1])
    def test_empty_and_full_masks_give_finite_gradients(self, descriptor, level):
        trainer = tiny(descriptor)
        batch = random_batch(trainer.config)
        batch["masks"].fill_(level)
        values = trainer.step(batch, lambda _, loss: loss.backward())
        gradients = [p.grad for p in trainer.parameters() if p.requires_grad]
        assert all(each.isfinite().all() for each in [*values.values(), *gradients])

    def test_no_value_is_read_on_the_host(self, descriptor):
        """A meta tensor has a shape and no values, which is all that a CUDA graph knows."""
        trainer = tiny(descriptor).to("meta")
        batch = {name: tensor.to("meta") for name, tensor in random_batch(trainer.config).items()}
        assert trainer.step(batch, lambda _, loss: loss.backward())["loss"].is_meta


def video(count, secret=0):
    mask = torch.zeros(32, 48, dtype=torch.uint8)
    mask[8:20, 10:30] = 1
    generator = torch.Generator().manual_seed(0)
    for _ in range(count):
        pixels = torch.randint(256, (32, 48, 3), generator=generator, dtype=torch.uint8)
        flows = torch.randn(2, 2, 32, 48, generator=generator)
        yield Frame(pixels + secret * mask[..., None], mask, flows + secret * mask)


@torch.no_grad()
@pytest.mark.parametrize("start_from_fill", [False, True])
def test_nothing_inside_a_hole_reaches_the_result(start_from_fill):
    trainer = tiny(VIDEO_INPAINTING, start_from_fill=start_from_fill).eval()
    torch.nn.init.normal_(trainer.generator.decoder[-1].weight, std=0.1)
    first, second = (list(trainer.inpaint_stream(video(4, secret), 4)) for secret in (0, 77))
    assert torch.stack(first).equal(torch.stack(second))


@torch.no_grad()
@pytest.mark.parametrize("count", [1, 2, 7])
@pytest.mark.parametrize("lengths", [(2, 1, 1), (3, 10, 10), (80, 3, 2)])
def test_every_frame_comes_out_once_whatever_the_lengths(count, lengths):
    settings = dict(zip(["subvideo_length", "neighbor_length", "ref_stride"], lengths, strict=True))
    painted = tiny(VIDEO_INPAINTING, **settings).eval().inpaint_stream(video(count), count)
    for result, frame in zip(painted, video(count), strict=True):
        assert result[frame.mask == 0].equal(frame.pixels[frame.mask == 0].float())


@torch.no_grad()
def test_only_a_stretch_of_a_long_video_is_in_memory():
    alive, most = weakref.WeakSet(), 0

    def frames():
        for frame in video(120):
            alive.add(frame.pixels)
            yield frame

    trainer = tiny(VIDEO_INPAINTING, subvideo_length=6, neighbor_length=6, ref_stride=2).eval()
    for _ in trainer.inpaint_stream(frames(), 120):
        most = max(most, len(alive))
    assert 10 < most < 45


def test_identical_frames_score_a_finite_best_at_any_size():
    image = torch.randint(256, (20, 30, 3))
    assert psnr(image, image) == HIGHEST_PSNR
    assert ssim(image, image) == pytest.approx(1)
    mask = torch.zeros(20, 30)
    mask[:5] = 1
    assert psnr(image + 255 * mask[..., None] / 10, image, mask) == pytest.approx(20)


def test_i3d_has_the_published_size_and_normalises_by_the_video():
    network = I3d().eval()
    assert sum(p.numel() for p in network.parameters()) == 12_697_264 - 400 * 1025
    unit, volume = network.Conv3d_2b_1x1, torch.randn(1, 64, 3, 4, 5)
    norm = torch.nn.BatchNorm3d(64, eps=1e-3).train()
    assert_close(unit(volume), norm(unit.conv3d(volume)).relu())
    with torch.no_grad():
        features = network.describe(torch.randint(256, (5, 40, 70, 3)))
    assert features.shape == (1024,) and np.isfinite(features).all()

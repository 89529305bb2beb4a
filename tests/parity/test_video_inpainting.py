"""The networks, losses and inference against outputs of ProPainter's own code."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import torch
from pytest import approx
from torch.testing import assert_close

from tests.support.needs import missing
from tests.video_inpainting.reference import FOLDER, published_weights, read_json, read_tensors
from trainers.config import ScheduleConfig, Timeline
from trainers.engine.frechet import frechet_distance
from trainers.engine.optimizers import Optimizer
from trainers.engine.pretrained import download
from trainers.engine.schedules import build_rate
from trainers.video_inpainting import losses, metrics
from trainers.video_inpainting.clips import Clips
from trainers.video_inpainting.config import VGG_WEIGHTS
from trainers.video_inpainting.descriptor import FLOW_COMPLETION, VIDEO_INPAINTING
from trainers.video_inpainting.evaluation import protocol, summarise
from trainers.video_inpainting.filling import propagate
from trainers.video_inpainting.flow.files import read_flow, resize_flow
from trainers.video_inpainting.flow.warping import consistent, warp
from trainers.video_inpainting.flow_trainer import FlowCompletion, with_edges
from trainers.video_inpainting.importing import UNUSED
from trainers.video_inpainting.media.masks import dilated
from trainers.video_inpainting.networks.discriminator import Discriminator
from trainers.video_inpainting.networks.lpips import Lpips
from trainers.video_inpainting.networks.transformer import Windows
from trainers.video_inpainting.streaming import Frame, complete_flows, windows
from trainers.video_inpainting.trainer import VideoInpainting

VALUES = read_json("values")
LOCAL = VALUES["local_frames"]
SUBSAMPLE = 8192


def agrees(tensor, name, file="stages"):
    wanted = read_tensors(file)[name]
    got = tensor.detach().flatten()
    if wanted.shape == (SUBSAMPLE,):
        assert len(got) == np.prod(VALUES["shapes"][name]), name
        got = got[torch.arange(SUBSAMPLE) * 1000003 % len(got)]
    if wanted.dtype == torch.uint8:
        assert (got != wanted.flatten()).float().mean() <= 0.0002, name
    else:
        assert_close(got, wanted.flatten(), atol=1e-4, rtol=0, msg=lambda why: f"{name}: {why}")


def loaded(network, name):
    weights = {k: v for k, v in published_weights(name).items() if not k.endswith(UNUSED)}
    # The same order too, since an optimizer's state goes by it.
    assert list(network.state_dict()) == list(weights)
    network.load_state_dict(weights)
    return network


@contextmanager
def watching(network, modules):
    """The first output of each module, by the reference's name for it."""
    seen = {}

    def watch(name, path):
        def keep(module, inputs, output):
            seen.setdefault(name, output.detach().clone())

        return network.get_submodule(path).register_forward_hook(keep)

    hooks = [watch(name, path) for name, path in modules.items()]
    yield seen
    for hook in hooks:
        hook.remove()


def three_iterations(trainer, batch):
    """The logged values, and the norm of each first gradient."""
    optimizers = {
        name: Optimizer(declared, trainer.config, Timeline(1, 3), graphed=False)
        for name, declared in trainer.optimizers().items()
    }
    names, norms = {p: name for name, p in trainer.named_parameters()}, {}

    def update(name, loss):
        optimizer = optimizers[name]
        loss.backward(inputs=optimizer.parameters)
        for parameter in optimizer.parameters:
            norms.setdefault(names[parameter], parameter.grad.norm().item())
        optimizer.inner.step()
        optimizer.inner.zero_grad()

    logged = [{k: v.item() for k, v in trainer.step(batch, update).items()} for _ in range(3)]
    return logged, norms


def check_training(logged, norms, wanted, networks):
    for name, (first, *later) in wanted.items():
        assert logged[0][name] == approx(first, rel=1e-4), name
        assert [each[name] for each in logged[1:]] == approx(later, rel=0.01, abs=1e-5), name
    reference = read_json("grad_norms")
    expected = {
        f"{ours}.{key}": norm
        for ours, theirs in networks.items()
        for key, norm in reference[theirs].items()
    }
    assert norms == approx(expected, rel=0.01, abs=1e-7)


@pytest.fixture(scope="module")
def batch():
    clip = read_tensors("clip")
    return {
        "pixels": clip["frames"].movedim(2, -1),
        "masks": clip["masks"][:, :, 0],
        "flows": torch.stack([clip["flow_f"], clip["flow_b"]], dim=2),
    }


@pytest.fixture(scope="module")
def clips(batch):
    return Clips.of(batch)


@pytest.fixture(scope="module")
def mirrored(clips):
    return torch.lerp(clips.frames, clips.frames.flip(-1), clips.masks)


@pytest.fixture
def first_stage():
    config = FLOW_COMPLETION.config(**FLOW_COMPLETION.presets["propainter"])
    trainer = FlowCompletion(config, {})
    loaded(trainer.flow_completer, "flow_completion")
    return trainer


@pytest.fixture
def second_stage():
    config = VIDEO_INPAINTING.config(**VIDEO_INPAINTING.presets["propainter"])
    trainer = VideoInpainting(
        config, {"discriminator": "3d", "flow_completer": {"width_factor": 1}}
    )
    loaded(trainer.generator, "generator")
    loaded(trainer.discriminator, "discriminator_3d")
    loaded(trainer.flow_completer, "flow_completion")
    for module in trainer.modules():
        if isinstance(module, torch.nn.Conv2d):
            module.to(memory_format=torch.channels_last)
    return trainer


def test_the_weights_are_drawn_as_the_reference_drew_them():
    for network, checks in VALUES["weight_checks"].items():
        for key, first in checks.items():
            assert published_weights(network)[key].flatten()[:3].tolist() == approx(first)


@torch.no_grad()
def test_flow_completion_and_its_losses(first_stage, batch, clips):
    network, (frames, masks, flows) = first_stage.flow_completer, clips
    stages = "downsample", "encoder1", "encoder2", "mid_dilation", "feat_prop_module"
    modules = {name: name for name in (*stages, "decoder2", "decoder1")}
    for sweep in "backward", "forward":
        modules[f"first_align_{sweep}"] = f"feat_prop_module.deform_align.{sweep}_"
    with watching(network, modules) as seen:
        predicted, completed = network(flows, masks[:, :LOCAL])
    for name in modules:
        agrees(seen[name].chunk(2)[0], f"fc.{name}")
    edges = with_edges(batch)["edges"].float().unbind(2)
    for at, direction in enumerate("fb"):
        agrees(predicted[at], f"fc.pred_{direction}")
        agrees(completed[at], f"fc.completed_{direction}")
        agrees(network.edgeDetector(predicted[at]), f"fc.edge_{direction}")
        agrees(edges[at], f"fc.edge_target_{direction}")

    holes, under, target = masks[:, : LOCAL - 1], frames[:, : LOCAL - 1], frames[:, 1:LOCAL]
    first, second = losses.smoothness(completed.forward, holes)
    parts = {
        "smooth1": first,
        "smooth2": second,
        "warp": losses.census(completed.forward, flows.forward, holes, under, target),
        "balanced_bce": losses.balanced_bce(network.edgeDetector(predicted.forward), edges[0]),
    }
    wanted = VALUES["flow_losses"]["forward_only"]
    assert {name: part.item() for name, part in parts.items()} == approx(wanted, rel=1e-4)


def test_three_iterations_of_flow_completion(first_stage, batch):
    local = batch | {name: batch[name][:, :LOCAL] for name in ("pixels", "masks")}
    logged, norms = three_iterations(first_stage, with_edges(local))
    wanted = {name.removeprefix("loss/"): each for name, each in VALUES["train_flow"].items()}
    check_training(logged, norms, wanted, {"flow_completer": "flow_completion"})
    for name, weight in {"flow": 0.25, "warp": 0.01, "edge": 1}.items():
        assert logged[0][f"{name}_loss"] / weight == approx(VALUES["flow_losses"][name], rel=1e-4)


def test_image_propagation(clips):
    frames, masks, flows = clips.frames[:, :LOCAL], clips.masks[:, :LOCAL], clips.flows
    agrees(warp(frames[:, 1], flows.forward[:, 0]), "prop.warp_bilinear")
    agrees(consistent(*flows), "prop.valid")
    updated, unfilled = propagate(frames, masks, flows, "nearest")
    agrees(updated, "prop.frames")
    agrees(unfilled, "prop.masks")
    agrees(propagate(frames, masks, flows, "bilinear")[0], "prop.frames_bilinear")


@torch.no_grad()
def test_the_generator_in_both_modes(second_stage, clips):
    network, (frames, masks, flows) = second_stage.generator, clips
    updated, unfilled = frames * (1 - masks), masks.clone()
    updated[:, :LOCAL], unfilled[:, :LOCAL] = propagate(
        frames[:, :LOCAL], masks[:, :LOCAL], flows, "nearest"
    )
    encoder = {"encoder_layer6": "encoder.layers.7", "encoder_layer10": "encoder.layers.11"}
    with watching(network, encoder | {"encoder": "encoder"}) as seen:
        encoded = network.encode(updated, masks, unfilled)
    assert len(seen) == 3
    for name, tensor in seen.items():
        agrees(tensor, f"gen.{name}")

    block = "transformers.transformer"
    shared = {
        "first_align_backward": "feat_prop_module.deform_align.backward_1",
        "prop_out": "feat_prop_module",
        "tokens": "ss.embedding",
    }
    own = {f"block{i}": f"{block}.{i}" for i in (0, 1, 3, 7)} | {"mlp0": f"{block}.0.mlp"}
    own |= {f"attention{i}": f"{block}.{i}.attention" for i in (0, 1)}
    fused = []
    network.feat_prop_module.fuse.register_forward_pre_hook(lambda _, given: fused.extend(given))
    for mode, shown in ("train", frames.shape[1]), ("eval", LOCAL):
        with watching(network.train(mode == "train"), shared | own) as seen:
            output = network.decode(encoded, flows)
        agrees(output, f"gen.{mode}.output")
        agrees(Windows(masks[:, :shown, :, ::4, ::4]).masked, f"gen.{mode}.masked_windows")
        for name in shared | own:
            agrees(seen[name], f"gen.{name}" if name in shared else f"gen.{mode}.{name}")
        composed = network.sc.embedding(seen["block7"], encoded.features.shape[-2:])
        agrees(network.sc.bias_conv(composed), f"gen.{mode}.composed")
        if mode == "train":
            wanted = [VALUES["generator_losses"][name] for name in ("hole", "valid")]
            assert list(losses.hole_and_valid(output, frames, masks)) == approx(wanted, rel=1e-4)
    agrees(fused[0][:, :128], "gen.prop_backward")
    agrees(fused[0][:, 128:256], "gen.prop_forward")


def test_three_iterations_of_the_generator(second_stage, batch):
    names = {
        "gan_loss": "adversarial_loss",
        "dis_vid_real": "discriminator_real",
        "dis_vid_fake": "discriminator_fake",
    }
    series = {name.removeprefix("loss/"): each for name, each in VALUES["train_generator"].items()}
    check_training(
        *three_iterations(second_stage.train(), batch),
        {names.get(name, name): each for name, each in series.items()},
        {"generator": "generator", "discriminator": "discriminator_3d"},
    )


def adversarial_losses(kind, fooling, real, fake):
    game = losses.Adversarial(kind)
    found = {"gen": game.generator(fooling), "real": game.real(real), "fake": game.fake(fake)}
    return {name: value.item() for name, value in found.items()}


@pytest.mark.parametrize("kind", ["3d", "2d"])
@torch.no_grad()
def test_discriminators_and_their_losses(kind, clips, mirrored):
    network = loaded(Discriminator(kind), f"discriminator_{kind}")
    with watching(network, {"layer0": "conv.1"}) as seen:
        calls = [network(each) for each in (mirrored, clips.frames, mirrored)]
    agrees(seen["layer0"].transpose(1, 2), f"dis{kind}.layer0")
    for number, scores in enumerate(calls, 1):
        agrees(scores, f"dis{kind}.call{number}")
    agrees(network.eval()(clips.frames), f"dis{kind}.eval")
    agrees(network.conv[0].weight_u, f"dis{kind}.u0")
    for loss in "hinge", "nsgan", "lsgan":
        wanted = VALUES["adversarial"][f"{kind}_{loss}"]
        assert adversarial_losses(loss, *calls) == approx(wanted, rel=1e-4)


@pytest.mark.parametrize("loss", ["hinge", "nsgan", "lsgan"])
def test_adversarial_losses_on_a_ramp(loss):
    found = adversarial_losses(loss, *[torch.linspace(-2.5, 3, 12)] * 3)
    assert found == approx(VALUES["adversarial"]["ramp"][loss], rel=1e-4)


def test_lpips(clips, mirrored):
    try:
        vgg = download(VGG_WEIGHTS)
    except Exception as error:
        missing(f"cannot get {VGG_WEIGHTS}: {error}")
    with torch.no_grad():
        distance = Lpips.read(vgg)(mirrored, clips.frames)
    assert distance.item() == approx(VALUES["generator_losses"]["lpips_plain"], rel=1e-4)


@pytest.mark.parametrize("name", VALUES["schedulers"])
def test_schedules(name):
    settings = dict(VALUES["schedulers"][name])
    base, wanted = settings.pop("base_lr"), settings.pop("lr")
    if "restarts" in settings:
        # The run's start is no restart here.
        settings |= {key: settings[key][1:] for key in ("restarts", "restart_weights")}
    kind = "cosine" if name == "cosine" else "multi_step"
    schedule = ScheduleConfig(name=kind, min_lr=settings.pop("eta_min", 0), **settings)
    rate = build_rate(schedule, base, Timeline(1, len(wanted)))
    assert [base * rate(done) for done in range(len(wanted))] == approx(wanted, rel=1e-9, abs=0)


def test_a_flow_file():
    flow = read_flow(FOLDER / "sample_f.flo")
    assert flow.tolist() == VALUES["flow_file"]["hw2"]
    assert resize_flow(flow, 12, 6) == approx(
        np.array(VALUES["flow_file"]["resized_6x12"]), abs=1e-4
    )


def test_metrics(batch, clips):
    first, second = batch["pixels"][0, :2]
    a, b = (np.random.default_rng(seed).standard_normal((40, 6)) for seed in (1, 2))
    found = {
        "psnr": metrics.psnr(first, second).item(),
        "ssim": metrics.ssim(first, second).item(),
        "epe": metrics.endpoint_errors(clips.flows.forward, -clips.flows.backward).mean().item(),
        "frechet": frechet_distance(a, 1.5 * b + 0.2),
    }
    assert found == approx(VALUES["metrics"], rel=1e-4)


@pytest.fixture(scope="module")
def long_video():
    video = read_tensors("long_video")
    masks = torch.stack([torch.from_numpy(dilated(m.numpy(), 4)) for m in video["masks"][:, 0]])
    assert masks.equal(video["dilated_masks"][:, 0])
    flows = torch.stack([video["flow_f"], video["flow_b"]], dim=1)
    return list(map(Frame, video["frames"].movedim(1, -1), masks, [flows[0], *flows]))


@torch.no_grad()
def test_a_long_video_in_chunks(second_stage, long_video):
    settings, count = VALUES["long_video"]["settings"], len(long_video)
    second_stage.config = second_stage.config.model_copy(update=settings)
    chunked = replace(protocol("nearest"), **{k: v for k, v in settings.items() if "mask" not in k})
    found = [{"local": list(w.local), "reference": w.references} for w in windows(count, chunked)]
    assert found == VALUES["long_video"]["windows"]

    complete, length = second_stage.eval().complete, settings["subvideo_length"]
    flows = torch.stack(
        [each.flows for each in complete_flows(long_video, count, complete, length)]
    )
    agrees(flows[1:, 0], "completed_f", "long_video")
    agrees(flows[1:, 1], "completed_b", "long_video")

    encoded = []
    second_stage.generator.encoder.register_forward_pre_hook(lambda _, given: encoded.extend(given))
    output = torch.stack(list(second_stage.inpaint_stream(iter(long_video), count)))
    agrees(torch.cat(encoded)[:, 4], "updated_masks", "long_video")
    differences = (output - read_tensors("long_video")["output"].movedim(1, -1)).abs()
    assert (differences > 0).float().mean() <= 0.001
    assert (differences > 1).float().mean() <= 0.0001


@torch.no_grad()
def test_the_evaluation_of_a_long_video(second_stage, long_video):
    measured = second_stage.eval().measure(long_video)
    wanted = VALUES["long_video"]["evaluation"]
    assert measured.values["psnr"].tolist() == approx(wanted["psnr"], abs=0.01)
    assert measured.values["ssim"].tolist() == approx(wanted["ssim"], abs=1e-4)
    assert summarise([measured])["epe"] == approx(wanted["epe"], abs=1e-4)

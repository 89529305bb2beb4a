"""Files with the keys and shapes of ProPainter's."""

from collections import Counter

import pytest
import torch

from tests.support.tasks import result_of, weights_file, weights_of
from tests.video_inpainting.films import box_mask, pictures, write_images
from tests.video_inpainting.reference import published_weights
from trainers.engine.checkpoints import TensorFile
from trainers.engine.model import build_trainer, read_weights
from trainers.errors import DataError, JobError
from trainers.protocol import STATE_FILE
from trainers.video_inpainting.descriptor import FLOW_COMPLETION, VIDEO_INPAINTING
from trainers.video_inpainting.published import find_parts

FILES = {
    "ProPainter.pth": "generator",
    "recurrent_flow_completion.pth": "flow_completion",
    "dis_000100.pth": "discriminator_2d",
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")
    for name, network in FILES.items():
        torch.save(published_weights(network), folder / name)
    return folder


def holds(module, network):
    theirs = published_weights(network)
    return all(tensor.equal(theirs[name]) for name, tensor in module.state_dict().items())


def test_each_file_is_recognised_by_one_trainer(files):
    def trainers(path):
        return [d.name for d in (FLOW_COMPLETION, VIDEO_INPAINTING) if d.recognise(path)]

    assert [trainers(files / name) for name in FILES] == [
        ["video_inpainting"],
        ["flow_completion"],
        ["video_inpainting"],
    ]
    assert trainers(files) == ["video_inpainting"]


def test_the_two_released_files_inpaint_together(job, files, tmp_path):
    write_images(tmp_path / "in/frames", pictures(2, 32, 24))
    write_images(tmp_path / "in/masks", [box_mask()])
    generator, flow = files / "ProPainter.pth", files / "recurrent_flow_completion.pth"
    run = job(
        tmp_path / "in",
        VIDEO_INPAINTING.recognise(generator) | {"flow_completion": "flow"},
        kind="predict",
        weights=generator,
        references={"flow_completion": flow},
    )
    assert result_of(run)["frames"] == 2


@pytest.mark.parametrize("together", [True, False])
def test_a_warm_start_gets_all_three_networks(together, open_context, files, scenes):
    generator, flow, judge = (files / name for name in FILES)
    apart = {"flow_completion": flow, "discriminator_weights": judge}
    references = {} if together else apart
    settings = VIDEO_INPAINTING.recognise(generator) | dict.fromkeys(references, "model")
    path = files if together else generator
    context = open_context(
        scenes, settings | {"discriminator": "2d"}, weights=path, references=references
    )
    context.weights = read_weights(path, context)
    facts = context.weights.about["facts"] | {"discriminator": "2d"}
    trainer = build_trainer(context.config, facts, context)
    assert holds(trainer.generator, "generator")
    assert holds(trainer.flow_completer, "flow_completion")
    assert holds(trainer.discriminator, "discriminator_2d")


def test_a_discriminator_alone_cannot_inpaint(open_context, files, scenes):
    context = open_context(scenes, weights=files / "dis_000100.pth")
    with pytest.raises(JobError, match="discriminator_weights"):
        read_weights(context.task.weights, context)


def test_a_run_of_the_original_goes_on_with_its_optimizer(job, scenes, tmp_path):
    weights = published_weights("flow_completion")
    (run := tmp_path / "run").mkdir()
    torch.save(weights, run / "gen_005000.pth")
    state = {
        index: {"step": 5000, "exp_avg": tensor * 0, "exp_avg_sq": tensor.square()}
        for index, tensor in enumerate(weights.values())
    }
    optimizers = {"optimG": {"state": state}, "scheG": {"milestones": Counter([300_000])}}
    torch.save(optimizers | {"iteration": 5000}, run / "opt_005000.pth")
    config = FLOW_COMPLETION.recognise(run) | {"steps": 1, "warm_optimizers": ["main"]}
    trained = job(scenes, config | {"optimizer": {"lr": 1e-9}}, FLOW_COMPLETION, weights=run)
    assert (
        TensorFile.read(weights_file(trained).with_name(STATE_FILE)).tensors["main/0/step"] == 5001
    )
    got = weights_of(trained).tensors["flow_completer.decoder1.0.weight"]
    assert torch.allclose(got, weights["decoder1.0.weight"], atol=1e-6)


def test_a_runs_latest_step_is_taken(tmp_path):
    for name in "gen_000005.pth", "gen_000010.pth":
        torch.save({"edgeDetector.projection.0.weight": torch.zeros(1)}, tmp_path / name)
    assert find_parts(tmp_path)["flow_completer"].name == "gen_000010.pth"
    (tmp_path / "latest.ckpt").write_text("000010\r\n000005\r\n")
    assert find_parts(tmp_path)["flow_completer"].name == "gen_000005.pth"
    (tmp_path / "gen_000010.pth").rename(tmp_path / "other.pth")
    with pytest.raises(DataError, match=r"both gen_000005\.pth and other\.pth"):
        find_parts(tmp_path)

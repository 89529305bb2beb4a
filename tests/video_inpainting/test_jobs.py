import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from tests.support.needs import missing
from tests.support.tasks import result_of, weights_file, weights_of
from tests.video_inpainting.films import (
    box_mask,
    difference,
    pictures,
    read_film,
    sound_packets,
    write_film,
    write_images,
)
from trainers.engine.contract import check_trainer
from trainers.engine.pretrained import download
from trainers.protocol import Artifact, Notice
from trainers.video_inpainting.config import VGG_WEIGHTS
from trainers.video_inpainting.descriptor import FLOW_COMPLETION, VIDEO_INPAINTING
from trainers.video_inpainting.flow.files import read_flow
from trainers.video_inpainting.importing import part_of
from trainers.video_inpainting.media.masks import dilated
from trainers.video_inpainting.networks.i3d import I3d

BARELY = {"steps": 1, "optimizer": {"lr": 1e-12}}


def outputs(run):
    result_of(run)
    return {each.path: each.file for each in run.outcome.artifacts}


def same(first, second, network):
    ours, theirs = (part_of(weights_of(run), network) for run in (first, second))
    assert ours and ours.keys() == theirs.keys()
    trained = [name for name in ours if not name.endswith(("_u", "_v"))]
    return all(torch.allclose(ours[name], theirs[name], atol=1e-9) for name in trained)


def test_the_published_design_resumes_bit_for_bit(tmp_path):
    published = {"start_from_fill": False, "interpolation": "nearest", "blocks": 1}
    others = {"discriminator": "2d", "adversarial_loss": "lsgan", "accumulate": 1, "ema": 0.9}
    check_trainer(VIDEO_INPAINTING, tmp_path, published | others | {"batch_size": 1})


def test_both_stages_report_their_losses_scores_and_previews(first_stage, second_stage):
    def reported(run):
        series = {name.removeprefix("train/") for name in run.series("train/") if "/lr" not in name}
        paths = [each.path.split("/") for each in run.all(Artifact)]
        return series, {path[1] for path in paths if path[0] == "previews"}

    assert reported(first_stage) == (
        {"loss", "flow_loss", "warp_loss", "edge_loss"},
        {"flow_forward", "flow_backward", "edges_forward", "edges_backward"},
    )
    assert reported(second_stage) == (
        {"loss", "hole_loss", "valid_loss", "adversarial_loss"}
        | {"discriminator_real", "discriminator_fake"},
        {"first_frame", "later_frame", "flow", "clip"},
    )
    result = result_of(second_stage)
    assert result["test/flow_estimator"] == "dis-medium"
    assert result["test/psnr"] > result["test/hole_psnr"] > 15
    assert result["test/epe"] == result_of(first_stage)["test/epe"]
    (row,) = map(json.loads, outputs(second_stage)["videos.jsonl"].read_text().splitlines())
    assert (row["video"], row["ssim"]) == ("test/scene000", result["test/ssim"])


def test_the_first_stage_travels_in_the_seconds_checkpoints(job, scenes, first_stage, second_stage):
    assert same(first_stage, second_stage, "flow_completer")
    config = {"flow_completion": "first"}
    references = {"flow_completion": weights_file(first_stage)}
    paused = job(scenes, config, references=references, stop_at=("training", 1))
    resumed = job(scenes, config, resume=paused.checkpoint().folder)
    assert result_of(resumed) == result_of(second_stage)
    evaluated = result_of(job(scenes, config, kind="evaluate", weights=weights_file(second_stage)))
    assert evaluated.items() <= result_of(second_stage).items()


def test_a_warm_start_takes_or_leaves_the_discriminator(job, scenes, second_stage):
    start = weights_file(second_stage)
    warm = job(scenes, BARELY | {"warm_optimizers": ["generator", "discriminator"]}, weights=start)
    assert all(
        same(warm, second_stage, n) for n in ("generator", "discriminator", "flow_completer")
    )
    cold = job(scenes, BARELY | {"warm_discriminator": False, "seed": 1}, weights=start)
    assert same(cold, second_stage, "generator") and not same(cold, second_stage, "discriminator")
    other = job(scenes, BARELY | {"discriminator": "2d"}, weights=start)
    assert any("no 2d discriminator" in notice.message for notice in other.all(Notice))


def test_training_with_lpips_and_without_a_discriminator(job, scenes):
    try:
        download(VGG_WEIGHTS)
    except Exception as error:
        missing(f"cannot get {VGG_WEIGHTS}: {error}")
    run = job(scenes, {"steps": 1, "perceptual_weight": 1, "discriminator": "none"})
    assert run.series("train/")["train/perceptual_loss"][0][1] > 0
    assert {name.split(".")[0] for name in weights_of(run).tensors} == {"generator"}


def test_vfid_is_scored_with_the_users_i3d(job, scenes, second_stage, tmp_path):
    torch.save(I3d().state_dict() | {"logits.conv3d.bias": torch.zeros(400)}, tmp_path / "i3d.pt")
    config = {"i3d_weights": str(tmp_path / "i3d.pt"), "split": "train"}
    run = job(scenes, config, kind="evaluate", weights=weights_file(second_stage))
    assert result_of(run)["train/vfid"] > 0


@pytest.fixture
def predict(job, second_stage, tmp_path):
    def run(config=None):
        settings = {"save_frames": True} | (config or {})
        return job(tmp_path / "in", settings, kind="predict", weights=weights_file(second_stage))

    return run


def test_an_object_is_removed_from_a_phone_video_and_nothing_else_changes(predict, tmp_path):
    clean = np.array(pictures(8, 150, 86))
    hole = box_mask(150, 86, left=60) > 0
    spoilt = np.where(hole[..., None], np.uint8([255, 0, 255]), clean)
    source = write_film(tmp_path / "in/clip.mov", spoilt, sound="aac", turn=(90, False))
    upright = np.rot90(hole)
    Image.fromarray(upright).convert("RGB").resize((172, 300)).save(tmp_path / "in/mask.jpg")

    run = predict()
    files = outputs(run)
    assert (result_of(run)["size"], result_of(run)["working_size"]) == ("86x150", "48x96")
    before, *timing = read_film(source)
    after, *new_timing = read_film(files["inpainted.mp4"])
    assert new_timing == timing and sound_packets(files["inpainted.mp4"]) == sound_packets(source)
    frames = np.stack([Image.open(files[f"frames/{n:05d}.png"]) for n in range(8)])
    before, clean = (np.rot90(each, axes=(1, 2)) for each in (before, clean))
    outside = dilated(upright.astype(np.uint8), 4) == 0
    assert np.array_equal(frames[:, outside], before[:, outside])
    assert difference(after, frames) < 4
    removed, kept = (difference(each[:, upright], clean[:, upright]) for each in (frames, before))
    assert removed < kept / 3


def test_frames_with_a_mask_each_empty_and_full_ones_among_them(predict, tmp_path):
    frames = pictures(4, 51, 37)
    masks = [box_mask(51, 37, left) for left in (0, 30)]
    masks += [np.full((37, 51), level, np.uint8) for level in (0, 255)]
    write_images(tmp_path / "in/frames", frames, "{}.png", first=8)
    write_images(tmp_path / "in/masks", masks, "m{}.png", first=9)
    files = outputs(predict({"mask_dilation": 0, "fps": 10}))
    for number, (frame, mask) in enumerate(zip(frames, masks, strict=True), 8):
        changed = (np.array(Image.open(files[f"frames/{number}.png"])) != frame).any(axis=2)
        assert not changed[mask == 0].any()
        assert changed.sum() >= 0.9 * np.count_nonzero(mask)
    assert read_film(files["inpainted.mp4"])[2] == pytest.approx(0.4)


def test_a_single_frame_under_a_full_mask(predict, tmp_path):
    write_images(tmp_path / "in", pictures(1, 16, 17))
    Image.new("1", (1, 1), 1).save(tmp_path / "in/mask.png")
    assert read_film(outputs(predict())["inpainted.mp4"])[0].shape == (1, 17, 16, 3)


def test_an_empty_mask_changes_nothing_and_says_so(predict, tmp_path):
    write_images(tmp_path / "in/frames", frames := pictures(2))
    Image.new("L", (70, 44)).save(tmp_path / "in/mask.png")
    run = predict()
    assert np.array_equal(Image.open(outputs(run)["frames/00001.png"]), frames[1])
    assert any("nothing is removed" in notice.message for notice in run.all(Notice))


def test_bad_footage_fails_by_name(predict, tmp_path):
    write_film(tmp_path / "in/clip.mp4", pictures(3))
    write_images(tmp_path / "in/masks", [box_mask()] * 2)
    assert (
        "masks has 2 masks (00000.png to 00001.png), but clip.mp4 has 3"
        in predict().outcome.message
    )
    (tmp_path / "in/clip.mp4").unlink()
    write_images(tmp_path / "in/frames", [*pictures(1), *pictures(1, 40, 30)])
    assert "frames/00001.png is 40×30, but the first frame is 70×44" in predict().outcome.message
    (tmp_path / "in/frames/00001.png").write_text("junk")
    assert "frames/00001.png is not an image" in predict().outcome.message


def test_flow_completion_predicts_flow_files(job, first_stage, scenes, tmp_path):
    shutil.copytree(scenes / "test/scene000", tmp_path / "in")
    Image.fromarray(box_mask()).save(tmp_path / "in/mask.png")
    run = job(
        tmp_path / "in",
        {"width_factor": 0.125},
        FLOW_COMPLETION,
        kind="predict",
        weights=weights_file(first_stage),
    )
    files = outputs(run)
    assert len(files) == 2 * 7
    forward, backward = (
        read_flow(files[f"flow/{n}.flo"]) for n in ("00006_00007_f", "00007_00006_b")
    )
    assert forward.shape == (48, 96, 2)
    assert np.median(forward[..., 0]) == pytest.approx(-np.median(backward[..., 0]), rel=0.2)

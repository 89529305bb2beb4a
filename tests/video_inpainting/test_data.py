import shutil
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from PIL import Image

from tests.support.tasks import weights_of
from tests.video_inpainting.films import box_mask, difference, pictures, write_film, write_images
from trainers.cache import Cache
from trainers.engine.checkpoints import Weights
from trainers.errors import DataError, JobError
from trainers.video_inpainting.clips import Clips, draw_batch
from trainers.video_inpainting.data import prepare_data
from trainers.video_inpainting.descriptor import VIDEO_INPAINTING
from trainers.video_inpainting.flow.estimators import Dis
from trainers.video_inpainting.flow.files import HEADER, MAGIC, flow_names, write_flow
from trainers.video_inpainting.flow.warping import warp


def names(prepared):
    return {
        split: [shot.stored.video.name for shot in shots]
        for split, shots in prepared.data.splits.items()
    }


def test_flow_is_estimated_once_and_again_when_a_frame_changes(prepare, own_scenes, monkeypatch):
    pairs, estimate = [], Dis._pair
    monkeypatch.setattr(Dis, "_pair", staticmethod(lambda pair: pairs.append(1) or estimate(pair)))
    first, _ = prepare(own_scenes)
    assert len(pairs) == 5 * 7
    assert first.facts["flow_estimator"] == "dis-medium"
    again, _ = prepare(own_scenes, {"validation_share": 0.5, "local_frames": 4})
    assert len(pairs) == 5 * 7
    assert again.fingerprint == first.fingerprint
    Image.new("RGB", (144, 80)).save(own_scenes / "test/scene000/00003.jpg")
    changed, _ = prepare(own_scenes)
    assert len(pairs) == 6 * 7
    assert [k for k, v in changed.fingerprint.items() if v != first.fingerprint[k]] == [
        "test pixels"
    ]


def test_a_new_video_costs_one_entry_of_a_large_cache(prepare, tmp_path):
    def entries():
        prepared, _ = prepare(tmp_path / "many", {"image_width": 16, "image_height": 16})
        return {shot.stored.flow_file.parent for shot in prepared.data.splits["train"]}

    first = write_images(tmp_path / "many/video 0", pictures(4, 16, 16))
    for number in range(1, 100):
        shutil.copytree(first, tmp_path / f"many/video {number}")
    before = entries()
    shutil.copytree(first, tmp_path / "many/a new one")
    assert len(before) > 1 and len(before - entries()) == 1


def test_bad_training_videos_are_left_out_by_name(prepare, own_scenes):
    train = own_scenes / "train"
    (train / "scene001/00002.jpg").write_bytes(b"junk")
    Image.new("RGB", (12, 9)).save(train / "scene002/00005.jpg")
    Image.new("RGB", (99, 99)).save(train / "scene003/cover.jpg")
    write_images(train / "brief", pictures(3))
    (train / "broken.mp4").write_bytes(b"junk")
    write_film(train / "film.mp4", pictures(5))
    for _ in "first", "from the cache":
        prepared, report = prepare(own_scenes, {"validation_share": 0})
        assert names(prepared)["train"] == ["film", "scene003", "scene004"]
        assert "train/scene001/00002.jpg is not an image" in report
        assert "train/scene002/00005.jpg is 12×9 pixels" in report
        assert "train/broken.mp4 cannot be read" in report
        assert "train/brief has 3 of 4 frames needed" in report
        assert "train/scene003/cover.jpg" in report


def test_only_short_videos_is_an_error_that_names_them(prepare, scenes):
    with pytest.raises(DataError, match="train/scene001 has 8 of 12 frames needed"):
        prepare(scenes, {"local_frames": 10})


def test_a_test_split_is_scored_whole_or_not_at_all(prepare, own_scenes):
    frame = own_scenes / "test/scene000/00004.jpg"
    frame.write_bytes(frame.read_bytes()[:900])
    with pytest.raises(DataError, match=r"test/scene000/00004\.jpg cannot be read"):
        prepare(own_scenes)


def test_test_masks_are_resized_and_counted(prepare, own_scenes):
    masks = [box_mask(96, 64, left) for left in range(0, 16, 2)]
    folder = write_images(own_scenes / "test_masks/scene000", masks, "{}.png", first=5)
    (shot,) = prepare(own_scenes)[0].data.splits["test"]
    assert np.array_equal(shot.holes(), np.array(masks)[:, ::2, ::2] > 0)
    (folder / "9.png").write_text("junk")
    with pytest.raises(DataError, match=r"test_masks/scene000/9\.png is not an image"):
        prepare(own_scenes)
    (folder / "9.png").unlink()
    with pytest.raises(DataError, match=r"test_masks/scene000 has 7 masks .* has 8 frames"):
        prepare(own_scenes)


def test_a_long_video_is_cut_into_shots_that_stay_in_one_split(prepare, tmp_path):
    frames = [np.full((16, 16, 3), level, np.uint8) for level in range(20, 230)]
    films = {"a": frames, "b": frames[::-1]}
    for name, film in films.items():
        write_film(tmp_path / f"films/{name}.mp4", film)
    prepared, _ = prepare(tmp_path / "films", {"image_width": 16, "image_height": 16})
    assert sorted(names(prepared).values()) == [["a", "a"], ["b", "b"]]
    shots = prepared.data.splits["train"]
    film = films[shots[0].stored.video.name]
    assert difference(np.concatenate([shot.pixels for shot in shots]), film) < 2
    assert [len(shot.flows) for shot in shots] == [104, 104]


def test_an_evaluation_scores_all_of_an_unsplit_dataset_unless_it_was_trained_on(
    open_context, scenes, second_stage, tmp_path
):
    def scored(dataset, **settings):
        context = open_context(dataset, {"image_width": 32} | settings, kind="evaluate")
        context.weights = weights_of(second_stage)
        return {k: len(v) for k, v in names(prepare_data(context.config, context)).items()}

    assert scored(scenes) == {"test": 1}
    own = shutil.copytree(scenes / "train", tmp_path / "own")
    assert scored(own) == {"train": 3, "validation": 1}
    assert scored(own, validation_share=0.5) == {"train": 3, "validation": 1}
    shutil.copytree(scenes / "test/scene000", own / "new")
    assert scored(own) == {"test": 2}
    assert scored(shutil.copytree(scenes / "test", tmp_path / "other")) == {"test": 1}


def test_a_copy_of_a_test_video_is_not_trained_on(prepare, own_scenes):
    shutil.copytree(own_scenes / "test/scene000", own_scenes / "train/again")
    prepared, report = prepare(own_scenes, {"validation_share": 0})
    assert "again" not in names(prepared)["train"]
    assert "train/again is test/scene000" in report


def test_a_video_and_its_copy_are_held_out_together(prepare, own_scenes):
    shutil.copytree(own_scenes / "train", own_scenes / "backup")
    found = names(prepare(own_scenes)[0])
    assert found["validation"] and not set(found["validation"]) & set(found["train"])


def test_stored_flow_in_both_precisions_is_scaled_to_the_frames(prepare, own_scenes):
    flow = np.full((8, 12, 2), [1, -0.5], np.float32)
    for video in own_scenes.glob("*/scene*"):
        (folder := own_scenes / "flow" / video.name).mkdir(parents=True)
        for first, second in pairwise(sorted(frame.stem for frame in video.iterdir())):
            forward, backward = flow_names(first, second)
            write_flow(folder / forward, flow)
            (folder / backward).write_bytes(
                HEADER.pack(MAGIC, 12, 8) + (-flow).astype("<f2").tobytes()
            )
    (own_scenes / "flow/scene001/00003_00002_b.flo").unlink()
    (own_scenes / "flow/scene002/00000_00001_f.flo").write_bytes(HEADER.pack(MAGIC, 12, 8))
    prepared, report = prepare(own_scenes, {"flow": "stored"})
    (shot,) = prepared.data.splits["test"]
    assert (shot.flows[:] == np.array([[4, -2], [-4, 2]])[..., None, None]).all()
    assert prepared.facts["flow_estimator"] == "stored"
    assert "flow/scene001/00003_00002_b.flo cannot be read (no such file)" in report
    assert "flow/scene002/00000_00001_f.flo cannot be read (its length" in report


def test_flows_still_fit_clips_that_are_reversed_and_mirrored(prepare, scenes):
    settings = {"image_width": 144, "image_height": 80, "local_frames": 3, "reference_frames": 2}
    shot = prepare(scenes, settings)[0].data.splits["test"][0]
    config = VIDEO_INPAINTING.config(steps=1, **settings)
    batch = draw_batch([shot] * 24, [np.random.default_rng(seed) for seed in range(24)], config)

    places = {
        frame[:, ::step].tobytes(): (at, step)
        for at, frame in enumerate(shot.pixels)
        for step in (1, -1)
    }
    variants = set()
    for clip in batch["pixels"].numpy():
        order, (mirror, *others) = zip(*(places[frame.tobytes()] for frame in clip), strict=True)
        assert len(set(order)) == 5 and set(others) == {mirror}
        assert order[1] - order[0] == order[2] - order[1]
        variants.add((order[1] - order[0], mirror))
    assert variants == {(1, 1), (1, -1), (-1, 1), (-1, -1)}

    frames, _, flows = Clips.of(batch)
    earlier, later = frames[:, :2], frames[:, 1:3]
    for under, target, flow in (earlier, later, flows.forward), (later, earlier, flows.backward):
        followed, still = (
            (under - each)[..., 8:-8, 8:-8].abs().mean((1, 2, 3, 4))
            for each in (warp(target, flow), target)
        )
        assert torch.all(followed < still / 2)


@pytest.mark.parametrize(("size", "bytes_a_pixel"), [((144, 80), 2), ((48, 16), 2), ((40, 32), 8)])
def test_dis_flow_is_kept_small_and_loses_only_rounding(prepare, scenes, size, bytes_a_pixel):
    prepared, _ = prepare(scenes, {"image_width": size[0], "image_height": size[1]})
    (shot,) = prepared.data.splits["test"]
    estimated = np.stack(list(Dis(0)(shot.pixels)))
    assert np.abs(shot.flows[:] - estimated).max() < np.abs(estimated).max() * 2**-10
    assert shot.stored.flow_file.stat().st_size == 7 * size[0] * size[1] * bytes_a_pixel


def test_videos_beyond_the_caches_limit_are_refused_before_any_work(
    open_context, own_scenes, tmp_path
):
    write_film(own_scenes / "train/film.mkv", pictures(10))
    context, needed = open_context(own_scenes), 50 * 48 * 32 * 5
    context.task = replace(context.task, cache=Cache(tmp_path / "small", needed - 1))
    with pytest.raises(JobError, match=r"take 0.000384 GB.*TRAINDOCK_CACHE_GB"):
        prepare_data(context.config, context)
    assert not (tmp_path / "small").exists()
    context.task = replace(context.task, cache=Cache(tmp_path / "small", needed + 2000))
    assert prepare_data(context.config, context).splits == {"train", "validation", "test"}


@pytest.mark.parametrize("size", [(144, 96), (144, 16)])
def test_fine_stripes_become_grey_unless_a_checkpoint_saw_them_otherwise(
    open_context, tmp_path, size
):
    stripes = np.zeros((*size[::-1], 3), np.uint8)
    stripes[:, 1::3] = 255
    write_images(tmp_path / "films/a", [stripes] * 4)
    for resumed, level in (None, 85), ({"antialiased": True}, 85), ({"trained_on": ""}, 255):
        context = open_context(tmp_path / "films")
        context.resumed_facts = resumed
        (shot,) = prepare_data(context.config, context).data.splits["train"]
        assert (shot.pixels == level).all()


def test_a_warm_start_validates_on_videos_that_are_new_to_its_weights(open_context, scenes):
    first = prepare_data((context := open_context(scenes)).config, context)
    for seed in range(1, 4):
        context = open_context(scenes, {"split_seed": seed})
        context.weights = Weights({}, {"facts": first.facts})
        assert names(prepare_data(context.config, context)) == names(first)

"""`traindock.load` gives a predict job's answers."""

import random
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

import traindock
from tests.models.conftest import altered, rows_of
from tests.text_to_motion.published import write_run
from tests.video_inpainting.films import box_mask, pictures, read_film, write_film, write_images
from trainers.errors import DataError, JobError
from trainers.video_inpainting.flow.files import read_flow


def test_crops_are_read_from_paths_images_and_arrays(train, job, words, tmp_path):
    weights = train("text_recognition")
    predictions = job("predict", weights, words / "test")["predictions.jsonl"]
    wanted, model = rows_of(predictions), traindock.load(weights)
    files = [words / "test" / row.pop("file") for row in wanted]
    images = [Image.open(file).copy() for file in files]
    for given in files, map(str, files), images, map(np.asarray, images):
        assert model.predict(given) == wanted
    assert model.predict(files[0])["confidence"] == pytest.approx(wanted[0]["confidence"], 1e-4)

    assert model.predict_folder(words / "test", tmp_path / "out")["predictions"] == len(files)
    assert (tmp_path / "out/predictions.jsonl").read_bytes() == predictions.read_bytes()
    with pytest.raises(FileExistsError):
        model.predict_folder(words / "test", tmp_path / "out")
    for array in np.zeros((32, 64), np.float32), np.zeros((3, 32, 64), np.uint8):
        with pytest.raises(DataError, match="uint8 array of"):
            model.predict(array)


def test_people_are_embedded_and_matched(train, job, sample, tmp_path):
    weights, config = train("reid"), {"distance": "cosine", "matches": 2}
    for number, file in enumerate(sorted(sample("reid").rglob("*.jpg"))[:6]):
        (folder := tmp_path / "in" / ("gallery" if number < 4 else "query")).mkdir(
            parents=True, exist_ok=True
        )
        shutil.copy(file, folder / f"{number}.jpg")
    wanted, files = (
        job("predict", weights, tmp_path / "in", **config),
        sorted(tmp_path.glob("in/*/*")),
    )
    model = traindock.load(weights, config=config)
    np.testing.assert_array_equal(model.predict(files), np.load(wanted["embeddings.npy"]))
    assert model.predict(files[0]).ndim == 1
    assert [
        [f"gallery/{m['index']}.jpg" for m in row] for row in model.match(files[4:], files[:4])
    ] == [[match["file"] for match in row["matches"]] for row in rows_of(wanted["matches.jsonl"])]


def test_prompts_become_motions(train, job, tmp_path):
    weights = train("text_to_motion")
    prompts = [{"text": "a person  runs", "length": 4}, {"text": "a person waves", "length": 2}]
    wanted, model = job("predict", weights, prompts=prompts), traindock.load(weights)
    for row, motion in enumerate(model.predict(prompts)):
        np.testing.assert_array_equal(motion.joints, np.load(wanted[f"{row:03d}/joints.npy"]))
    assert not np.allclose(model.predict(prompts, seed=1)[1].features, motion.features)
    assert len(model.predict("a person walks").features) == 120
    motion.save_video(tmp_path / "motion.mp4")
    assert len(read_film(tmp_path / "motion.mp4")[0]) == 2


def test_published_files_load_and_what_weights_only_name_can_be_given(train, tmp_path):
    write_run(run := tmp_path / "run")
    prompt = {"text": "a person runs", "length": 2}
    assert traindock.load(run).predict(prompt).features.shape == (2, 263)

    weights = train("text_to_motion", text_encoder=str(run))
    named = altered(weights, tmp_path / "named.safetensors", text_encoder="motiondiffuse")
    with pytest.raises(JobError, match="need their text_encoder, 'motiondiffuse'"):
        traindock.load(named)
    given = traindock.load(named, config={"text_encoder": run}).predict(prompt)
    np.testing.assert_array_equal(given.features, traindock.load(weights).predict(prompt).features)


def test_a_video_is_inpainted_from_files_and_from_arrays(train, job, tmp_path):
    frames, mask = pictures(3), box_mask()
    folder = write_images(tmp_path / "in/frames", frames)
    Image.fromarray(mask).save(mask_file := tmp_path / "in/mask.png")
    weights = train("video_inpainting")
    files = job("predict", weights, tmp_path / "in", save_frames=True)
    wanted = np.stack([Image.open(files[f"frames/{at:05d}.png"]) for at in range(3)])
    model = traindock.load(weights)
    layer = Image.merge("LA", [Image.new("L", (70, 44)), Image.fromarray(mask)])
    for given in (
        (folder, mask_file),
        (np.stack(frames), np.stack([mask > 0] * 3)),
        (map(Image.fromarray, frames), layer),
    ):
        np.testing.assert_array_equal(model.predict(*given), wanted)
    model.save_video(write_film(tmp_path / "a.mp4", frames), mask / 255, tmp_path / "b.mp4")
    assert read_film(tmp_path / "b.mp4")[0].shape == wanted.shape

    weights = train("flow_completion")
    flows = sorted(job("predict", weights, tmp_path / "in").values())
    completed = traindock.load(weights).predict(frames, mask)
    np.testing.assert_array_equal(completed[0, 0], read_flow(flows[0]))


def test_the_callers_global_state_is_left_alone(train):
    def state():
        threads = torch.get_num_threads(), cv2.getNumThreads()
        seeds = torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist()
        return threads, torch.is_grad_enabled(), seeds

    motions, videos = train("text_to_motion"), train("video_inpainting")
    torch.set_num_threads(2)
    cv2.setNumThreads(2)
    before = state()
    traindock.load(motions).predict({"text": "a person runs", "length": 2})
    traindock.load(videos).predict(pictures(2), box_mask())
    assert state() == before
    torch.set_num_threads(1)


def test_it_works_beside_a_users_own_app(train, words, tmp_path):
    weights, crop = train("text_recognition"), next(words.glob("test/*"))
    (tmp_path / "app.py").write_text(
        f"import traindock\nprint(traindock.load({str(weights)!r}).predict({str(crop)!r})['text'])"
    )
    printed = subprocess.check_output([sys.executable, "app.py"], cwd=tmp_path, text=True)
    assert printed == traindock.load(weights).predict(crop)["text"] + "\n"


def test_weights_that_do_not_fit_are_refused_with_the_keys_that_differ(train, tmp_path):
    weights = train("text_recognition")
    changes = {
        "network.merge.bias": None,
        "network.merge.weight": torch.ones(2),
        "x": torch.ones(3),
    }
    with pytest.raises(JobError) as refusal:
        traindock.load(altered(weights, tmp_path / "bad.safetensors", changes))
    assert str(refusal.value).endswith(
        "1 missing: network.merge.bias [16]. 1 unexpected: x [3]. "
        "1 misshapen: network.merge.weight is [2], not [16, 32]"
    )
    with pytest.raises(JobError, match=r"config\.resize comes from the weights"):
        traindock.load(weights, config={"resize": "pad"})

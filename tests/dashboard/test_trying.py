"""Trying a model with several files."""

import pkgutil
import shutil

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.dashboard.visits import click, drop
from tests.support.services import eventually
from trainers.engine.contract import SAMPLES
from trainers.registry import TRAINERS


@pytest.fixture
def train(api, tmp_path):
    """Gives a briefly trained job's id, and its data's pictures."""

    def run(trainer):
        (folder := tmp_path / "data").mkdir()
        pkgutil.resolve_name(TRAINERS[trainer].write_sample)(folder, SAMPLES)
        job = api.submit(trainer=trainer, preset="tiny", dataset=str(folder), config={"steps": 2})
        return api.wait(job)["id"], sorted(folder.rglob("*.jpg"))

    return run


def copied(pictures, folder):
    folder.mkdir()
    for at, picture in enumerate(pictures):
        shutil.copy(picture, folder / f"{at}.jpg")
    return folder


def test_several_images_are_each_shown_beside_their_reading(visit, api, trained, words):
    images = sorted(words.rglob("*.jpg"))[:3]
    files = [("file", (each.name, each.read_bytes())) for each in images]
    wanted = api.call("POST", f"/predict?weights={trained['id']}", files=files)["answers"]
    page = visit.open(f"#/jobs/{trained['id']}/try")
    page.locator("[type=file]").set_input_files(images)
    expect(page.locator("tbody td:nth-child(2)")).to_have_text([row["text"] for row in wanted])
    shown = [each.get_attribute("alt") for each in page.locator(".thumbnail").all()]
    assert shown == [each.name for each in images]


def test_a_dropped_query_finds_its_copy_in_the_gallery(visit, train, tmp_path):
    job, pictures = train("reid")
    page = visit.open(f"#/jobs/{job}/try")
    query = copied([pictures[-1]], tmp_path / "query")
    drop(page, query, copied([pictures[0], pictures[-1]], tmp_path / "gallery"))
    matches = page.locator(".ranked img")
    expect(matches).to_have_count(2)
    expect(matches.first).to_have_attribute("alt", "gallery/1.jpg")


def test_frames_and_a_mask_are_gathered_and_come_back_as_a_clip(visit, train, tmp_path):
    job, pictures = train("video_inpainting")
    mask = Image.new("L", (144, 80))
    mask.paste(255, (50, 20, 80, 50))
    mask.save(tmp_path / "mask.png")
    page = visit.open(f"#/jobs/{job}/try")
    drop(page, copied(pictures[:4], tmp_path / "frames"))
    expect(page.locator(".tray")).to_contain_text("frames/3.jpg")
    page.locator("[type=file]").set_input_files(tmp_path / "mask.png")
    expect(page.locator(".tray")).to_contain_text("5 files")
    click(page, "Run")
    assert eventually(lambda: page.locator("video").first.evaluate("e => e.videoWidth")) == 144

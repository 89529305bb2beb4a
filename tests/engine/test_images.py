import errno
import io
import struct
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from PIL import Image, ImageOps

from trainers.engine.context import Context
from trainers.engine.images import decode, decode_all, open_image
from trainers.engine.loaders import Loaders
from trainers.files import IMAGE_FORMATS
from trainers.text_recognition.preprocessing import Resize

RESIZE = Resize(1, 32, 32, "pad")
NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (6, 9, 3), np.uint8))


class FailingDisk(io.BytesIO):
    def read(self, *_):
        raise OSError(errno.EIO, "Input/output error")


def test_a_bad_file_is_skipped_but_a_failing_disk_is_an_error(tmp_path):
    _, errors = decode([io.BytesIO(b"words"), str(tmp_path / "none.png")], RESIZE)
    assert errors == {0: "not an image", 1: "no such file"}
    with pytest.raises(OSError, match="Input/output"):
        decode([FailingDisk()], RESIZE)


def encoded(image, format, **options):
    image.save(out := io.BytesIO(), format, **options)
    out.seek(0)
    return out


def exif(orientation):
    tags = Image.Exif()
    tags.update({0x112: orientation, 0x10F: "camera", 0x11A: 72.0})
    tags.get_ifd(0x8769)[0x9003] = "2020"
    return tags.tobytes()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_every_orientation_is_set_upright_once(format):
    for orientation in range(10):
        file = encoded(NOISE, format, exif=exif(orientation))
        assert np.array_equal(open_image(file), ImageOps.exif_transpose(Image.open(file)))


@pytest.mark.parametrize(
    ("mode", "value", "format", "grey"),
    [
        ("I;16", 0x8000, "PNG", 128),
        ("I;16B", 0x8000, "TIFF", 128),
        ("CMYK", (0, 0, 0, 127), "JPEG", 128),
        ("LA", (0, 127), "PNG", 128),
        ("RGBA", (0, 0, 0, 0), "WEBP", 255),
        ("1", 1, "BMP", 255),
    ],
)
def test_a_picture_is_as_bright_as_a_viewer_shows_it(mode, value, format, grey):
    pixels, errors = decode([encoded(Image.new(mode, (8, 8), value), format)], RESIZE)
    assert not errors and np.abs(pixels.astype(int) - grey).max() <= 1


@pytest.mark.parametrize(("mode", "value"), [("F", 0.5), ("I", 200)])
def test_values_without_a_set_white_are_not_read_as_black(mode, value):
    _, errors = decode([encoded(Image.new(mode, (8, 8), value), "TIFF")], RESIZE)
    assert "save it in 8 or 16 bits" in errors[0]


@pytest.mark.filterwarnings("ignore:::PIL")
@pytest.mark.parametrize("format", IMAGE_FORMATS)
def test_a_damaged_picture_never_ends_a_job(format):
    whole, rng = encoded(NOISE, format, exif=exif(6)).getvalue(), np.random.default_rng(0)
    files = np.tile(np.frombuffer(whole, np.uint8), (400, 1))
    for file in files:
        file[rng.integers(len(whole), size=2)] = rng.choice([0, 1, 2, 5, 7, 11], 2)
    _, errors = decode([io.BytesIO(each) for each in (whole[: len(whole) // 2], *files)], RESIZE)
    assert 0 in errors and len(errors) < len(files)


@pytest.mark.parametrize("side", [8193, 50_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    header = bytearray(encoded(NOISE, "BMP").getvalue())
    header[18:26] = struct.pack("<ii", side, side)
    assert "the limit is 67,108,864" in decode([io.BytesIO(header)], RESIZE)[1][0]


@pytest.mark.filterwarnings("ignore:This process")
def test_processes_decode_what_threads_do(toy_task, monkeypatch):
    files = [encoded(NOISE.rotate(turn), "PNG").getvalue() for turn in range(9)] + [b"junk"]

    def decoded():
        with Context(replace(toy_task(), threads=2), lambda _: None, lambda *_: False) as context:
            parts = decode_all(lambda at: io.BytesIO(files[at]), len(files), RESIZE, context, 4)
            return [(p.tobytes(), errors) for p, errors in parts]

    by_threads = decoded()
    monkeypatch.setattr("trainers.engine.images.PICTURES_PER_PROCESS", 5)
    with mock.patch.object(Loaders, "fetch", autospec=True, side_effect=Loaders.fetch) as fetch:
        assert decoded() == by_threads
    assert (fetch.call_count, by_threads[-1][1]) == (3, {1: "not an image"})

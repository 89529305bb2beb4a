from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image
from pytest import approx

from tests.video_inpainting.films import (
    box_mask,
    difference,
    pictures,
    read_film,
    sound_packets,
    write_film,
    write_images,
)
from trainers.errors import DataError
from trainers.video_inpainting.listing import walk
from trainers.video_inpainting.media.blobs import random_masks
from trainers.video_inpainting.media.encoding import rewrite
from trainers.video_inpainting.media.frames import read_frames
from trainers.video_inpainting.media.masks import covering, read_masks

FRAMES = pictures(6)
HOLE = box_mask() > 0


def only_video(folder):
    found = next(walk(folder))
    frames, masks = found.sequences()
    return (found.video_files() or frames or masks)[0]


def rewritten(tmp_path):
    rewrite(only_video(tmp_path / "in"), lambda pixels: pixels, tmp_path / "out.mp4", 12.5)
    return read_film(tmp_path / "out.mp4")


def painted(background, paint):
    return Image.fromarray(np.where(HOLE[..., None], paint, background).astype(np.uint8))


def with_palette(background, paint):
    """White comes first, as an optimiser may leave it."""
    image = Image.fromarray(np.where(HOLE, paint, background).astype(np.uint8))
    image.putpalette([255, 255, 255, 0, 0, 0, 128, 0, 0])
    return image


MASKS = {
    "grey.png": Image.fromarray(box_mask()),
    "ones.png": Image.fromarray(HOLE.astype(np.uint8)),
    "bits.png": Image.fromarray(HOLE),
    "deep.png": Image.fromarray(HOLE.astype(np.uint16)),
    "blue.bmp": painted([0, 0, 0], [0, 0, 1]),
    "davis.png": with_palette(1, 2),
    "optimised.png": with_palette(1, 0),
    "opaque.png": painted([0, 0, 0, 255], [255, 255, 255, 255]),
    "layer.png": painted([255, 255, 255, 0], [255, 0, 0, 128]),
    "black layer.png": painted([0, 0, 0, 0], [0, 0, 0, 255]),
    "noisy.JPG": Image.fromarray(box_mask()),
    "noisy.webp": Image.fromarray(box_mask()),
}


@pytest.mark.parametrize("name", MASKS)
def test_masks_as_users_save_them(name, tmp_path):
    MASKS[name].save(tmp_path / name, quality=60)
    (mask,) = read_masks(only_video(tmp_path))
    assert np.array_equal(mask, HOLE)


@pytest.mark.parametrize("name", ["mask.png", "mask.jpg"])
@pytest.mark.parametrize("level", [0, 255])
def test_empty_and_full_masks(name, level, tmp_path):
    Image.new("RGB", (20, 20), (level,) * 3).save(tmp_path / name)
    (mask,) = read_masks(only_video(tmp_path))
    assert (mask == bool(level)).all()


def test_a_picture_is_not_taken_for_a_mask(tmp_path):
    Image.fromarray(FRAMES[0]).save(tmp_path / "thumbnail.jpg")
    with pytest.raises(DataError, match=r"thumbnail\.jpg looks like a picture"):
        list(read_masks(only_video(tmp_path)))


@pytest.mark.parametrize("read", [read_masks, read_frames])
@pytest.mark.parametrize("name", ["a.gif", "a.tif"])
def test_an_animation_is_not_taken_for_its_first_picture(name, read, tmp_path):
    first, second = (Image.fromarray(box_mask(left=left)) for left in (0, 30))
    first.save(tmp_path / name, save_all=True, append_images=[second])
    with pytest.raises(DataError, match=f"{name} holds several pictures"):
        list(read(only_video(tmp_path)))


def test_a_video_of_masks(tmp_path):
    write_film(tmp_path / "mask.mp4", [np.dstack([box_mask()] * 3), np.zeros_like(FRAMES[0])])
    assert np.array_equal(list(read_masks(only_video(tmp_path))), [HOLE, HOLE & False])


def test_a_thin_scratch_survives_a_smaller_size():
    mask = np.zeros((540, 972), np.uint8)
    mask[:, 500] = 1
    assert covering(mask, (96, 48)).any(axis=1).all()


def test_random_holes_have_the_published_sizes_and_half_of_them_move():
    drawn = [random_masks([0, 9], 120, 216, np.random.default_rng(seed)) for seed in range(1000)]
    # The original's figures are of 300 draws.
    shares = [masks[0].mean() for masks in drawn]
    assert np.mean(shares) == approx(0.072, abs=0.01)
    assert np.percentile(shares, [5, 95]) == approx([0.024, 0.138], abs=0.012)
    assert all(masks[0].sum() == masks[1].sum() for masks in drawn)
    assert np.mean([not np.array_equal(*masks) for masks in drawn]) == approx(0.5, abs=0.05)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_a_phone_video_is_read_and_written_upright(degrees, mirrored, tmp_path):
    write_film(tmp_path / "in/IMG_1.MOV", FRAMES, turn=(degrees, mirrored))
    upright = np.rot90(FRAMES, degrees // 90, axes=(1, 2))[:, :, :: -1 if mirrored else 1]
    assert difference(list(read_frames(only_video(tmp_path / "in"))), upright) < 5
    assert difference(rewritten(tmp_path)[0], upright) < 8
    with av.open(tmp_path / "out.mp4") as result:
        assert next(result.decode(video=0)).rotation == 0


def test_uneven_timing_and_the_sound_are_kept_exactly(tmp_path):
    source = write_film(tmp_path / "in/a.mp4", FRAMES, [0, 33, 70, 250, 260, 400], sound="aac")
    assert rewritten(tmp_path)[1:] == read_film(source)[1:]
    assert sound_packets(tmp_path / "out.mp4") == sound_packets(source)


@pytest.mark.parametrize(
    ("name", "codec", "sound"),
    [
        ("a.avi", "libx264", "pcm_s16le"),
        ("a.webm", "libvpx", "libopus"),
        ("a.mts", "libx264", "aac"),
        ("a.mpg", "mpeg2video", "mp2"),
        ("a.wmv", "wmv2", "pcm_s16le"),
    ],
)
def test_other_containers_keep_their_frames_pace_and_sound(name, codec, sound, tmp_path):
    write_film(tmp_path / "in" / name, FRAMES, sound=sound, codec=codec)
    pixels, times, _ = rewritten(tmp_path)
    assert difference(pixels, FRAMES) < 10
    assert np.diff(times) == approx(0.04) and times[0] < 0.1
    with av.open(tmp_path / "out.mp4") as result:
        heard = np.concatenate([frame.to_ndarray()[0] for frame in result.decode(audio=0)])
    assert np.square(heard).sum() / 48_000 == approx(0.125 * 6 / 25, rel=0.15)


@pytest.mark.parametrize(
    ("name", "codec", "sound"), [("a.mts", "libx264", "aac"), ("a.mpg", "mpeg2video", "mp2")]
)
def test_recordings_joined_end_to_end_play_on(name, codec, sound, tmp_path):
    source = write_film(tmp_path / "in" / name, FRAMES, sound=sound, codec=codec)
    source.write_bytes(source.read_bytes() * 2)
    pixels, _, end = rewritten(tmp_path)
    assert len(pixels) == 12
    assert float(sound_packets(tmp_path / "out.mp4")[-1][0]) == approx(end, abs=0.1)


@pytest.mark.parametrize("tags", [{}, {"colorspace": 1}, {"colorspace": 9, "color_range": 2}])
def test_colours_do_not_shift(tags, tmp_path):
    flat = [np.full((32, 32, 3), [200, 40, 90], np.uint8)] * 2
    write_film(tmp_path / "in/a.mp4", flat, sample_aspect_ratio=Fraction(4, 3), **tags)
    assert difference(rewritten(tmp_path)[0], read_film(tmp_path / "in/a.mp4")[0]) <= 1
    with av.open(tmp_path / "out.mp4") as result:
        assert result.streams.video[0].cctx.colorspace == tags.get("colorspace", 2)
        assert result.streams.video[0].sample_aspect_ratio == Fraction(4, 3)


@pytest.mark.parametrize("name", ["a.avi", "a.mkv"])
def test_titles_need_not_be_unicode(name, tmp_path):
    film = write_film(tmp_path / "in" / name, FRAMES, sound="aac")
    before, *after = film.read_bytes().split(b"Cafe at noon")
    assert len(after) == 3
    film.write_bytes("Café at noon".encode("cp1252").join([before, *after]))
    assert difference(rewritten(tmp_path)[0], FRAMES) < 10


def test_frames_with_odd_sides_become_a_video_of_that_size(tmp_path):
    frames = pictures(3, 51, 37)
    write_images(tmp_path / "in", frames)
    pixels, times, end = rewritten(tmp_path)
    assert difference(pixels, frames) < 5
    assert [*times, end] == approx([0, 0.08, 0.16, 0.24])


def test_a_playlist_named_as_a_video_opens_no_other_file(tmp_path):
    write_film(tmp_path / "in/other/b.mp4", FRAMES)
    (tmp_path / "in/a.mp4").write_text("ffconcat version 1.0\nfile other/b.mp4\n")
    with pytest.raises(DataError, match=r"a\.mp4 cannot be read"):
        list(read_frames(only_video(tmp_path / "in")))


@pytest.mark.parametrize("name", ["a.mkv", "a.avi"])
def test_a_film_that_is_cut_short_is_not_taken_for_a_short_film(name, tmp_path):
    film = write_film(tmp_path / name, FRAMES * 20, sound="aac")
    assert len(list(read_frames(only_video(tmp_path)))) == 120
    film.write_bytes(film.read_bytes()[: film.stat().st_size // 2])
    with pytest.raises(DataError, match=r"cut short after .* of 4\.8 seconds"):
        list(read_frames(only_video(tmp_path)))


def test_a_preview_before_the_picture_is_passed_over(tmp_path):
    with av.open(tmp_path / "a.mkv", "w") as out:
        preview, picture = (out.add_stream("mpeg4", 25, width=70, height=44) for _ in range(2))
        picture.disposition = av.stream.Disposition.default
        for stream, frames in (preview, FRAMES[:1]), (picture, FRAMES):
            for pixels in frames:
                out.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
            out.mux(stream.encode())
    assert len(list(read_frames(only_video(tmp_path)))) == len(FRAMES)


@pytest.mark.parametrize("read", [read_frames, read_masks])
def test_frames_and_masks_have_a_limit_of_pixels(read, tmp_path, monkeypatch):
    monkeypatch.setattr("trainers.engine.images.MAX_PIXELS", 3000)
    write_film(tmp_path / "film/a.mp4", FRAMES)
    for folder in tmp_path / "film", write_images(tmp_path / "images", FRAMES):
        with pytest.raises(DataError, match="70×44 pixels, and the limit is 3,000"):
            next(read(only_video(folder)))

"""Small videos and masks for tests."""

import random
from fractions import Fraction

import av
import numpy as np
from PIL import Image

from trainers.video_inpainting.sample import render_video


def pictures(count, width=70, height=44, seed=0):
    frames = render_video(count, random.Random(seed))
    return [np.array(frame.resize((width, height))) for frame in frames]


def write_images(folder, images, name="{:05d}.png", first=0):
    folder.mkdir(parents=True, exist_ok=True)
    for number, image in enumerate(images, first):
        Image.fromarray(image).save(folder / name.format(number))
    return folder


def box_mask(width=70, height=44, left=20):
    mask = np.zeros((height, width), np.uint8)
    mask[12:26, left : left + 16] = 255
    return mask


def write_film(file, frames, milliseconds=None, sound=None, turn=None, codec="libx264", **tags):
    """25 frames a second, unless each frame's time is given. `turn` is (degrees, mirrored)."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with av.open(file, "w") as out:
        base = Fraction(1, 1000 if milliseconds else 25)
        options = {"crf": "8"} if codec == "libx264" else {}
        stream = out.add_stream(codec, 25, options, time_base=base)
        encoder = stream.cctx
        encoder.height, encoder.width, _ = frames[0].shape
        encoder.pix_fmt = "yuv444p" if encoder.width % 2 else "yuv420p"
        for name, value in tags.items():
            setattr(encoder, name, value)
        if turn:
            stream.set_display_rotation(*turn)
        track = out.add_stream(sound, 48_000, layout="mono") if sound else None
        for titled in filter(None, [out, stream, track]):
            titled.metadata["title"] = "Cafe at noon"
        for time, pixels in zip(milliseconds or range(len(frames)), frames, strict=True):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.colorspace = encoder.colorspace
            frame = frame.reformat(format=encoder.pix_fmt, dst_color_range=tags.get("color_range"))
            frame.pts, frame.time_base = time, base
            out.mux(stream.encode(frame))
        out.mux(stream.encode())
        if track:
            tone = np.sin(np.arange(48_000 * len(frames) // 25, dtype=np.float32) / 20)[None] / 2
            samples = av.AudioFrame.from_ndarray(tone, "flt", "mono")
            samples.sample_rate, samples.pts = 48_000, 0
            out.mux([*track.encode(samples), *track.encode()])
    return file


def read_film(file):
    """Its frames as stored, their times in seconds, and its length."""
    with av.open(file) as opened:
        frames = list(opened.decode(video=0))
    pixels = np.stack([frame.to_ndarray(format="rgb24") for frame in frames])
    end = frames[-1].time + float(frames[-1].duration * frames[-1].time_base)
    return pixels, [frame.time for frame in frames], end


def sound_packets(file):
    with av.open(file) as opened:
        packets = opened.demux(audio=0)
        return [(packet.pts * packet.time_base, bytes(packet)) for packet in packets if packet.size]


def difference(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()

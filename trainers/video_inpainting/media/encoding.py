"""Writing a video again with other pixels, but its own size, timing, colours and sound."""

from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from trainers.video_inpainting.listing import Video
from trainers.video_inpainting.media.frames import Upright, blaming, open_film, read_frames

if TYPE_CHECKING:
    from av import AVRational, Packet, VideoFrame
    from av.audio import AudioStream
    from av.container import OutputContainer

#: Sound that players expect in an MP4 is copied; any other becomes AAC.
COPIED_AUDIO = "aac", "mp3", "ac3", "eac3", "alac", "opus", "flac"
#: Without B-frames each frame is stored in its turn, so its duration is kept exactly.
X264 = {"crf": "17", "preset": "veryfast", "bf": "0"}
#: FFmpeg's numbers for colour spaces and ranges.
RGB, BT601, LIMITED = 0, 6, 1

#: Is given each frame in turn, as (height, width, RGB) bytes.
Repaint = Callable[[np.ndarray], np.ndarray]


def rewrite(video: Video, repaint: Repaint, file: Path, fps: float) -> None:
    """`fps` is for a folder of frames."""
    import av

    with av.open(file, "w", "mp4", container_options={"movflags": "faststart"}) as out:
        if not video.images:
            _rewrite_film(video, repaint, out)
            return
        rate = Fraction(fps).limit_denominator(1001)
        encoder = None
        for number, pixels in enumerate(read_frames(video)):
            encoder = encoder or Encoder(out, pixels, rate, 1 / rate)
            encoder.write(repaint(pixels), number, 1)
        assert encoder
        encoder.finish()


def _rewrite_film(video: Video, repaint: Repaint, out: "OutputContainer") -> None:
    with open_film(video) as (source, picture):
        # Every stream must be declared before anything is written, and that takes a frame.
        first = next(source.decode(picture))
    with open_film(video) as (source, picture):
        upright, unbiased = Upright(first), Upright(first, unbiased=True)
        assert picture.time_base
        rate = picture.average_rate or picture.guessed_rate or 1 / picture.time_base
        encoder = Encoder(out, upright(first), rate, picture.time_base, first)
        if aspect := picture.sample_aspect_ratio:
            encoder.codec.sample_aspect_ratio = 1 / aspect if upright.transposed else aspect
        # A broadcast's clock starts anywhere.
        start = Fraction(max(source.start_time or 0, 0), 1_000_000)
        audible = [stream for stream in source.streams.audio if stream.cctx]
        sounds = {stream.index: Sound(out, stream, start, video) for stream in audible}
        usual, offset = max(1, round(1 / (rate * picture.time_base))), start / picture.time_base
        for packet in source.demux(picture, *audible):
            if packet.stream is not picture:
                sounds[packet.stream_index].write(packet)
                continue
            for frame in picture.decode(packet):
                # An AVI's frames come in the right order with the times of the wrong one.
                timed = frame.pts is not None and source.format.name != "avi"
                time = (frame.pts or 0) - round(offset) if timed else None
                pixels = upright(frame)
                painted = repaint(pixels)
                # Or the whole video would darken each time that it is worked on.
                result = np.where(painted == pixels, unbiased(frame), painted)
                encoder.write(result, time, frame.duration or usual)
        encoder.finish()
        for sound in sounds.values():
            sound.finish()


class Encoder:
    """H.264 in the colours of `like`."""

    def __init__(
        self,
        out: "OutputContainer",
        pixels: np.ndarray,
        rate: "Fraction | AVRational",
        time_base: "Fraction | AVRational",
        like: "VideoFrame | None" = None,
    ) -> None:
        from av.video.reformatter import VideoReformatter

        self._out, self._converter = out, VideoReformatter()
        self._stream = out.add_stream("libx264", rate, X264, time_base=time_base)
        self.codec = codec = self._stream.cctx
        codec.height, codec.width, _ = pixels.shape
        # Browsers want 4:2:0, but it cannot hold an odd side.
        codec.pix_fmt = "yuv444p" if codec.height % 2 or codec.width % 2 else "yuv420p"
        codec.colorspace, codec.color_range = BT601, LIMITED
        if like and like.colorspace != RGB:
            codec.colorspace = like.colorspace
            codec.color_primaries, codec.color_trc = like.color_primaries, like.color_trc
        self._time_base = time_base
        self._durations: dict[int, int] = {}
        self._last: tuple[int, int] | None = None

    def write(self, pixels: np.ndarray, time: int | None, duration: int) -> None:
        """A frame without a time, or with one that does not advance, follows the last."""
        from av import VideoFrame

        if self._last and (time is None or time <= self._last[0]):
            time = sum(self._last)
        time = time or 0
        rgb = VideoFrame.from_ndarray(pixels, "rgb24")
        # The converter gives its result the tag of its input.
        rgb.colorspace = self.codec.colorspace
        frame = self._converter.reformat(
            rgb, format=self.codec.pix_fmt, dst_color_range=LIMITED, threads=1
        )
        frame.pts, frame.time_base = time, self._time_base
        self._last, self._durations[time] = (time, duration), duration
        self._store(self._stream.encode(frame))

    def finish(self) -> None:
        self._store(self._stream.encode())

    def _store(self, packets: "list[Packet[Any]]") -> None:
        for packet in packets:
            packet.duration = self._durations.pop(packet.pts or 0)
            self._out.mux(packet)


class Sound:
    """One audio track on its way into the result."""

    def __init__(
        self, out: "OutputContainer", source: "AudioStream", start: Fraction, video: Video
    ) -> None:
        assert source.time_base
        self._out, self._source, self._name = out, source, f"the sound of {video}"
        self._offset = round(start / source.time_base)
        self._last: tuple[int, int] | None = None
        self._copied = source.cctx.codec.canonical_name in COPIED_AUDIO
        if self._copied:
            self._stream = out.add_stream_from_template(source)
        else:
            layout = "mono" if source.cctx.channels == 1 else "stereo"
            self._stream = out.add_stream("aac", 48_000, layout=layout)
        self._stream.metadata.update(source.metadata)

    def write(self, packet: "Packet[Any]") -> None:
        if packet.pts is not None and packet.dts is not None:
            if self._last and packet.dts - self._offset <= self._last[0]:
                # Where recordings were joined, the clock starts again. The picture runs on too.
                self._offset = packet.dts - sum(self._last)
            packet.pts, packet.dts = packet.pts - self._offset, packet.dts - self._offset
            self._last = packet.dts, packet.duration or 1
        if not self._copied:
            with blaming(self._name):
                frames = self._source.decode(packet)
            for frame in frames:
                self._out.mux(self._stream.encode(frame))
        elif packet.size:
            packet.stream = self._stream
            self._out.mux(packet)

    def finish(self) -> None:
        if not self._copied:
            self._out.mux(self._stream.encode(None))

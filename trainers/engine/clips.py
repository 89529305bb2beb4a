"""A short moving picture, as a preview or a result."""

import io
import math
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np
from PIL import Image

GIF_FPS = 10


@dataclass(frozen=True)
class Clip:
    #: (time, height, width, RGB) bytes.
    frames: np.ndarray
    fps: float

    @property
    def size(self) -> tuple[int, int]:
        return self.frames.shape[2], self.frames.shape[1]

    def write(self, file: Path) -> None:
        """An MP4 that browsers play: H.264 in 4:2:0, which needs even sides."""
        import av

        width, height = self.size
        even = np.pad(self.frames, [(0, 0), (0, height % 2), (0, width % 2), (0, 0)], "edge")
        with av.open(file, "w", "mp4", options={"movflags": "faststart"}) as container:
            rate = Fraction(self.fps).limit_denominator(1001)
            stream = container.add_stream("libx264", rate, {"preset": "veryfast"})
            stream.cctx.height, stream.cctx.width = even.shape[1:3]
            stream.cctx.pix_fmt = "yuv420p"
            for frame in even:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
            container.mux(stream.encode())

    def gif(self) -> bytes:
        """The only animation that TensorBoard shows. It is slow to make, so it skips frames."""
        every = math.ceil(self.fps / GIF_FPS)
        first, *rest = (
            Image.fromarray(frame).quantize(method=Image.Quantize.FASTOCTREE)
            for frame in self.frames[::every]
        )
        out, milliseconds = io.BytesIO(), 1000 * every / self.fps
        first.save(out, "GIF", append_images=rest, duration=milliseconds, loop=0, optimize=False)
        return out.getvalue()

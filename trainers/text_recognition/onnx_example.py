"""Reads crops of text with the model.onnx beside this file.

pip install numpy pillow onnxruntime
python example.py crop.png ...
"""

import json
import math
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

session = onnxruntime.InferenceSession(Path(__file__).with_name("model.onnx"))
about = json.loads(session.get_modelmeta().custom_metadata_map["traindock"])


def as_shown(file: str) -> Image.Image:
    """Upright, in 8 bits, and on white where it is transparent."""
    image = ImageOps.exif_transpose(Image.open(file))
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA"))


def preprocess(image: Image.Image) -> np.ndarray:
    """(height, width, channels) bytes. The model normalises them itself."""
    settings = about["preprocessing"]
    height, width, channels = settings["height"], settings["width"], settings["channels"]
    if settings["turn_tall"] and image.height > image.width:
        image = image.transpose(Image.Transpose.ROTATE_90)
    filled = width
    if settings["mode"] == "pad":
        filled = min(width, math.ceil(height * image.width / image.height))
    image = image.convert("L" if channels == 1 else "RGB")
    pixels = np.atleast_3d(np.asarray(image.resize((filled, height), Image.Resampling.BICUBIC)))
    return np.pad(pixels, [(0, 0), (0, width - filled), (0, 0)], "edge")


def read(files: list[str]) -> list[tuple[str, float]]:
    """Each file's text and confidence."""
    pixels = np.stack([preprocess(as_shown(file)) for file in files])
    characters, confidences = session.run(["characters", "confidence"], {"pixels": pixels})
    texts = ["".join(about["charset"][at] for at in row if at >= 0) for row in characters]
    return list(zip(texts, confidences.tolist(), strict=True))


if __name__ == "__main__":
    for start in range(1, len(sys.argv), 64):
        batch = sys.argv[start : start + 64]
        for file, (text, confidence) in zip(batch, read(batch), strict=True):
            print(json.dumps({"file": file, "text": text, "confidence": confidence}))

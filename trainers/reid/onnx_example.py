"""Ranks crops by their distance from the first, with the model.onnx beside this file.

pip install numpy pillow onnxruntime
python example.py query.jpg candidate.jpg ...
"""

import json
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


def embed(files: list[str]) -> np.ndarray:
    """A row for each file. The model normalises the pixels itself."""
    size = about["preprocessing"]["width"], about["preprocessing"]["height"]
    images = (as_shown(file).convert("RGB") for file in files)
    pixels = np.stack([np.asarray(each.resize(size, Image.Resampling.BILINEAR)) for each in images])
    return np.asarray(session.run(["embedding"], {"pixels": pixels})[0])


def distances(query: np.ndarray, gallery: np.ndarray) -> np.ndarray:
    if about["distance"] == "cosine":
        lengths = np.linalg.norm(gallery, axis=1) * np.linalg.norm(query)
        return np.asarray(1 - gallery @ query / lengths)
    return np.asarray(np.square(gallery - query).sum(1))


if __name__ == "__main__":
    files = sys.argv[1:]
    features = np.concatenate([embed(files[at : at + 64]) for at in range(0, len(files), 64)])
    ranked = sorted(zip(distances(features[0], features[1:]).tolist(), files[1:], strict=True))
    for distance, file in ranked:
        print(json.dumps({"file": file, "distance": distance}))

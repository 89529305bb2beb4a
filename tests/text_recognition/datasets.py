"""Writing small datasets. A crop is one shade of grey, so tests can tell which was read."""

from io import BytesIO

import lmdb
from PIL import Image


def crop(shade):
    out = BytesIO()
    Image.new("L", (40, 16), shade).save(out, "PNG")
    return out.getvalue()


def shades(pixels):
    return pixels[:, 0, 0, 0].tolist()


def write(folder, files):
    """`files` maps a name to text, bytes, or a crop's shade."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        content = crop(content) if isinstance(content, int) else content
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def write_lmdb(folder, labels, images=None, **extra):
    folder.mkdir(parents=True, exist_ok=True)
    images = images or [crop(number % 256) for number in range(len(labels))]
    with lmdb.open(str(folder), lock=False) as database, database.begin(write=True) as writing:
        for number, (label, image) in enumerate(zip(labels, images, strict=True), 1):
            writing.put(b"image-%09d" % number, image)
            writing.put(b"label-%09d" % number, label.encode() if isinstance(label, str) else label)
        writing.put(b"num-samples", extra.get("count", str(len(labels))).encode())
    return folder

"""Small datasets, written by name."""

import io
import zlib

from PIL import Image


def write_images(folder, names):
    """Each file gets a colour of its own."""
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        encoded = io.BytesIO()
        Image.new("RGB", (4, 8), zlib.crc32(name.encode()) % 2**24).save(encoded, "PNG")
        (folder / name).write_bytes(encoded.getvalue())
    return folder


def names(pattern, identities, cameras=(1, 2)):
    """A name for each identity `i` and camera `c`."""
    return [pattern.format(i=i, c=c) for i in identities for c in cameras]


def write_table(folder, rows, header="path,identity,camera,split", name="labels.csv"):
    write_images(folder, [row[0] for row in rows])
    lines = [header, *(",".join(map(str, row)) for row in rows)]
    (folder / name).write_text("\n".join(lines) + "\n")
    return folder


def table_rows(train=range(1, 5), test=range(5, 8)):
    return [
        *((f"im/{i}-{c}.png", i, c, "train") for i in train for c in (1, 2)),
        *((f"im/{i}-1.png", i, 1, "query") for i in test),
        *((f"im/{i}-2.png", i, 2, "gallery") for i in test),
    ]

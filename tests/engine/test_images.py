import errno
import io

import pytest

from trainers.engine.images import decode
from trainers.text_recognition.preprocessing import Resize


class FailingDisk(io.BytesIO):
    def read(self, *_):
        raise OSError(errno.EIO, "Input/output error")


def test_a_bad_file_is_skipped_but_a_failing_disk_is_an_error(tmp_path):
    resize = Resize(1, 32, 32, "pad", False)
    _, errors = decode([io.BytesIO(b"words"), str(tmp_path / "none.png")], resize)
    assert errors == {0: "not an image", 1: "no such image"}
    with pytest.raises(OSError, match="Input/output"):
        decode([FailingDisk()], resize)

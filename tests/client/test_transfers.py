"""Uploads and downloads."""

import io
import os
import shutil
import tarfile
from pathlib import Path

import pytest
import safetensors.numpy

from tests.client.stand_in import page, stand_in
from traindock import ApiError, Client, TraindockError
from traindock.uploads import Upload


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def test_a_folder_is_packed_whole_with_links_followed_and_clutter_left(tmp_path):
    files = {"a.txt": b"a", "empty": b"", f"é {'x' * 150}/b.png": os.urandom(3 * 2**20 + 1)}
    folder = write(tmp_path / "data", files | {".env": b"secret", ".git/x": b"", "Thumbs.db": b""})
    (folder / "linked").symlink_to(write(tmp_path / "elsewhere", {"c.png": b"c"}))
    request = Upload([folder], None).as_request()
    body = b"".join(request["content"])
    assert len(body) == int(request["headers"]["Content-Length"])
    with tarfile.open(fileobj=io.BytesIO(body)) as tar:
        packed = {each.name: tar.extractfile(each).read() for each in tar}
    assert packed == files | {"linked/c.png": b"c"}


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.symlink_to(path.parent), "links to a folder that holds it"),
        (os.mkfifo, "neither a file nor a folder"),
        (Path.mkdir, "holds no files"),
    ],
)
def test_a_folder_that_cannot_be_sent_is_refused(client, tmp_path, spoil, cause):
    spoil(tmp_path / "odd")
    with pytest.raises(TraindockError, match=cause):
        client.upload_dataset(tmp_path)


def test_a_folder_is_sent_again_only_if_its_content_changes(client, tmp_path):
    def upload(folder):
        done = set()
        name = client.upload_dataset(folder, on_progress=lambda doing, *_: done.add(doing))["name"]
        return name, "uploading" in done

    folder = write(tmp_path / "my data", {"a.txt": b"one", "b.txt": b"two"})
    name, sent = upload(folder)
    assert sent and name.startswith("my-data-")
    copy = shutil.copytree(folder, tmp_path / "copy/my data", copy_function=shutil.copy)
    assert upload(copy) == (name, False)
    changed, sent = upload(write(copy, {"a.txt": b"One"}))
    (copy / "b.txt").rename(copy / "c.txt")
    assert sent and len({name, changed, upload(copy)[0]}) == 3
    with pytest.raises(ApiError, match="is taken"):
        client.upload_dataset(copy, name)


def test_anothers_dataset_never_stands_in_for_ones_own_folder(client, tmp_path):
    folder, forged = write(tmp_path / "mine", {"a": b"1"}), write(tmp_path / "other", {"a": b"2"})
    with Client(token=client.create_token("colleague")["token"]) as colleague:
        colleague.upload_dataset(forged, Upload([folder], None).name_by_content())
        own = client.upload_dataset(folder)
        assert own["owner"] == "admin" and client.upload_dataset(folder) == own
        client.delete_dataset(own["name"])
        colleague.upload_dataset(forged, own["name"])
    client.revoke_token("colleague")
    with pytest.raises(ApiError, match="is colleague's"):
        client.upload_dataset(folder)


def test_a_file_that_changes_during_the_upload_leaves_no_dataset(client, tmp_path):
    folder = write(tmp_path / "moving", {"a": bytes(2**21), "b": b"old"})

    def meddle(doing, *_):
        if doing == "uploading":
            write(folder, {"b": b"newer"})

    before = client.datasets()
    with pytest.raises(TraindockError, match="changed while it was read"):
        client.upload_dataset(folder, on_progress=meddle)
    assert client.datasets() == before


def test_an_upload_over_the_limit_is_refused_long_before_its_end(client, tmp_path):
    with open(tmp_path / "huge.tar", "wb") as sparse:
        sparse.truncate(2**32)
    sent = []
    with pytest.raises(ApiError, match="at most 0.02 GB"):  # noqa: RUF043
        client.upload_dataset("huge.tar", "huge", on_progress=lambda _, done, __: sent.append(done))
    assert max(sent) < 2**30


def test_weights_go_down_and_up_again(client, trained):
    file = client.download_weights(trained, checkpoint="last")
    assert file == Path(f"{trained['id']}-{trained['progress']['step']}.safetensors")
    assert safetensors.numpy.load_file(file)
    assert client.upload_model(file, "returned")["trainer"] == "text_recognition"
    assert client.download_model("returned", "deep/m.bin").read_bytes() == file.read_bytes()


def test_artifacts_are_chosen_by_path_folder_or_glob(client, trained):
    paths = [each["path"] for each in client.artifacts(trained)]
    for pattern, fits in {
        "*": lambda path: True,
        "data_report.json": lambda path: path == "data_report.json",
        "previews/crops": lambda path: path.startswith("previews/crops/"),
        "*.txt": lambda path: path.endswith(".txt"),
    }.items():
        saved = client.download_artifacts(trained, "out", pattern)
        assert saved and saved == [Path("out", path) for path in paths if fits(path)]
    for path in paths:
        assert Path("out", path).read_bytes() == client.read_artifact(trained, path)


@pytest.mark.parametrize("name", ["../x", "a/../../x", "{tmp}/x", "..\\x", "C:x", "link/x", "."])
def test_a_servers_file_names_stay_inside_the_folder(tmp_path, name):
    name, out = name.format(tmp=tmp_path), tmp_path / "out"
    out.mkdir()
    (out / "link").symlink_to(tmp_path)

    def answer(request):
        request.send(page({"path": "fine", "size": 1}, {"path": name, "size": 1}))

    with (
        stand_in(answer) as odd,
        Client(odd.url) as client,
        pytest.raises(TraindockError, match="would land outside"),
    ):
        client.download_artifacts("job", out)
    assert os.listdir(tmp_path) == ["out"] and os.listdir(out) == ["link"]


def test_the_name_that_comes_with_weights_stays_inside_too(tmp_path):
    named = {"Content-Disposition": 'attachment; filename="a/../../x"'}
    with (
        stand_in(lambda request: request.send(b"x", 200, named)) as odd,
        Client(odd.url) as client,
        pytest.raises(TraindockError, match="would land outside"),
    ):
        client.download_weights("job", f"{tmp_path}/out/")
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(("rest", "expected"), [((b"def", 206), b"abcdef"), ((b"n", 200), b"n")])
def test_a_cut_download_goes_on_unless_the_file_has_changed(tmp_path, rest, expected):
    answers = [(b"abc", 200, {"Content-Length": 6, "ETag": '"1"'}), rest]
    with (
        stand_in(lambda request: request.send(*answers.pop(0))) as flaky,
        Client(flaky.url) as client,
    ):
        assert client.download_weights("job", tmp_path / "w").read_bytes() == expected
    assert (flaky.seen[1]["Range"], flaky.seen[1]["If-Range"]) == ("bytes=3-", '"1"')


def test_a_failed_download_leaves_the_old_file_and_nothing_else(tmp_path):
    write(tmp_path, {"w": b"old"})
    with (
        stand_in(lambda request: request.send(b"abc", 200, {"Content-Length": 6})) as broken,
        Client(broken.url, reconnect_seconds=0.2) as client,
        pytest.raises(TraindockError),
    ):
        client.download_weights("job", tmp_path / "w")
    assert os.listdir(tmp_path) == ["w"] and (tmp_path / "w").read_bytes() == b"old"

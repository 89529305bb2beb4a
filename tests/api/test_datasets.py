import io
import stat
import tarfile
import zipfile

import pytest

from tests.support.archives import zipped


def tarred(entries, mode="w:gz", kind=tarfile.REGTYPE):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode=mode) as archive:
        for name, content in entries.items():
            info = tarfile.TarInfo(name)
            info.size, info.type, info.linkname = len(content), kind, "elsewhere"
            archive.addfile(info, io.BytesIO(content))
    return out.getvalue()


def zip_link():
    info = zipfile.ZipInfo("link")
    info.external_attr = stat.S_IFLNK << 16
    return zipped({info: "elsewhere"})


def stored(server):
    return {*server.home.glob("files/datasets/**/*"), *server.home.glob("cache/stored-*/*")}


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_an_upload_trains_like_its_folder_and_can_be_deleted(api, server, words, trained, pack):
    before = stored(server)
    files = {f"wörter/{f.relative_to(words)}": f.read_bytes() for f in words.rglob("*.*")}
    archive = pack(files | {"__MACOSX/._gt_train.txt": b"a.jpg\t", ".DS_Store": b""})
    assert api.put("/datasets/uploaded", content=archive).status_code == 201
    assert api.put("/datasets/uploaded", content=archive).json()["code"] == "name_taken"
    job_id = api.train("uploaded", {"evaluate_every": 10})
    assert api.wait(job_id)["result"] == trained["result"]
    assert api.delete("/datasets/uploaded").status_code == 204
    assert api.get("/datasets/uploaded").status_code == 404
    assert stored(server) == before


BAD_ARCHIVES = {
    "leaves": (zipped({"fine": b"1", "a/../../escaped": b"1"}), 422),
    "leaves the": (zipped({"..\\escaped": b"1"}), 422),
    "relative paths": (tarred({"/tmp/escaped": b"1"}), 422),
    "a link": (tarred({"link": b""}, kind=tarfile.SYMTYPE), 422),
    "is a link": (zip_link(), 422),
    "a link or": (tarred({"link": b""}, kind=tarfile.LNKTYPE), 422),
    "a device": (tarred({"pipe": b""}, kind=tarfile.FIFOTYPE), 422),
    "at 'a/b'": (zipped({"a": b"1", "a/b": b"1"}), 422),
    "not a zip or tar": (b"just words", 422),
    "no files": (zipped({}), 422),
    "cannot unpack": (zipped({"a": b"1" * 999})[:-30], 422),
    "cut short": (tarred({"a": b"1", "b": b"2"}, "w")[:1100], 422),
    "MAX_UNPACKED_GB": (zipped({"fine": b"1", "bomb": bytes(5_000_000)}), 413),
    "MAX_ARCHIVE_FILES": (tarred({str(n): b"" for n in range(501)}), 413),
    "MAX_UPLOAD_GB": (bytes(2_000_001), 413),
}


@pytest.mark.parametrize("cause", BAD_ARCHIVES)
def test_a_bad_archive_is_refused_and_leaves_nothing(api, server, cause):
    (archive, status), before = BAD_ARCHIVES[cause], stored(server)
    response = api.put("/datasets/bad", content=archive)
    assert response.status_code == status
    assert cause in response.json()["detail"]
    assert api.get("/datasets/bad").status_code == 404
    assert stored(server) == before
    assert not list(server.home.rglob("escaped"))


def test_an_upload_of_unstated_length_is_limited_too(api):
    assert api.put("/datasets/bad", content=(bytes(100_000) for _ in range(21))).status_code == 413


def test_a_registered_folder_is_needed_by_its_jobs_and_never_removed(api, own_words):
    api.call("POST", "/datasets", json={"name": "mine", "path": str(own_words)})
    sources = {each["name"]: each["source"] for each in api.read("/datasets")["items"]}
    assert sources["mine"] == "path"
    assert (
        "did you mean 'mine'?"
        in api.post("/jobs", json={"trainer": "text_recognition", "dataset": "mien"}).text
    )
    job_id = api.train("mine", resources={"worker": "absent"})
    assert api.delete("/datasets/mine").json()["code"] == "dataset_needed"
    api.act(job_id, "cancel")
    api.call("DELETE", "/datasets/mine")
    assert (own_words / "gt_train.txt").exists()


def test_sample_data_can_be_trained_on(api):
    api.call("POST", "/datasets", json={"name": "generated", "sample": "text_recognition"})
    assert api.wait(api.train("generated", {"steps": 1}))["result"]["test/samples"] == 400
    api.call("DELETE", "/datasets/generated")


@pytest.mark.parametrize(
    ("body", "path"),
    [
        ({"name": "../x", "sample": "text_recognition"}, "name"),
        ({"name": "x", "sample": "words"}, "sample"),
        ({"name": "x", "path": "relative"}, "path"),
        ({"name": "x", "path": "/no/such/folder"}, "path"),
        ({"name": "x"}, "body"),
    ],
)
def test_a_bad_dataset_request_names_its_field(api, body, path):
    assert api.post("/datasets", json=body).json()["errors"][0]["path"] == path

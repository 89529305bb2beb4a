"""Job files and --set, as people type and save them."""

import json

import pytest

from traindock import Client, TraindockError
from traindock.cli.job_files import apply_setting, read_job_file
from traindock.cli.value_types import with_types

YAML = """\
# A baseline
trainer: text_recognition
name: café 😀
config:
  steps: 1500
  optimizer:
    lr: 3e-4  # halved
"""
JOB = {
    "trainer": "text_recognition",
    "name": "café 😀",
    "config": {"steps": 1500, "optimizer": {"lr": 0.0003}},
}


@pytest.fixture(scope="module")
def trainers():
    with Client() as client:
        return client.trainers()


@pytest.fixture
def read(tmp_path, trainers):
    def run(content, *settings):
        file = tmp_path / "job.yaml"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        request = read_job_file(file)
        for setting in settings:
            apply_setting(request, setting)
        return with_types(request, trainers)

    return run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("text", [YAML, json.dumps(JOB, indent="\t")], ids=["yaml", "json"])
def test_how_a_file_was_saved_changes_nothing(read, text, newline, encoding):
    assert read(text.replace("\n", newline).encode(encoding)) == JOB


@pytest.mark.parametrize(
    "text",
    ["123456789012", "012345670123", "12345e678901", "1e3", "no", "true", "1.10", "2027-01-02"],
)
def test_text_stays_as_it_was_typed(read, text):
    expected = {"weights": text, "tags": [text], "config": {"charset": text}}
    assert read(f"weights: {text}\ntags: [{text}]\nconfig:\n  charset: {text}") == expected
    assert read("{}", f"weights={text}", f"tags=[{text}]", f"charset={text}") == expected


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("steps", "1e5", 100_000),
        ("steps", "10_000", 10_000),
        ("steps", "1:30", "1:30"),
        ("seed", "010", 10),
        ("charset", "36", 36),
        ("channels", "3", 3),
        ("dictionary", "no", False),
        ("ema", ".99", 0.99),
        ("ema", "null", None),
        ("ema", "1e999", "1e999"),
        ("compile", "no", False),
        ("compile", "auto", "auto"),
        ("cuda_graphs", "ON", True),
        ("evaluate_every", "5 epochs", "5 epochs"),
        ("optimizer", "{betas: [9e-1, 0.99]}", {"betas": [0.9, 0.99]}),
        ("schedule", "{milestones: [100, 50%]}", {"milestones": [100, "50%"]}),
    ],
)
def test_a_value_gets_its_fields_type(read, key, text, value):
    for request in read(f"config:\n  {key}: {text}"), read("{}", f"{key}={text}"):
        assert repr(request["config"][key]) == repr(value)


def test_a_quoted_number_is_a_number_only_where_text_is_not_taken(read):
    assert read('config: {steps: "1e3", charset: "36"}')["config"] == {
        "steps": 1000,
        "charset": "36",
    }


def test_settings_are_laid_over_the_file(read):
    settings = "epochs=3", "config.optimizer.clip=5", "resources.devices=2", "name=[a] b=c #1"
    assert read(YAML, *settings) == JOB | {
        "name": "[a] b=c #1",
        "resources": {"devices": 2},
        "config": {"epochs": 3, "optimizer": {"lr": 0.0003, "clip": 5}},
    }


def test_empty_headings_documents_and_merges_are_understood(read):
    assert read("---\nname: 'null'\ntags:\nconfig:\n  # steps: 5\n---\n") == {"name": "null"}
    assert read("config:\n", "seed=1") == {"config": {"seed": 1}}
    merged = read("config:\n  <<: {steps: &n 5, seed: 1}\n  seed: *n")
    assert merged == {"config": {"steps": 5, "seed": 5}}


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30))
FAULTS = {
    "line 3: the key 'seed' is given twice": "config:\n  seed: 1\n  seed: 2",
    "the key 'name' is given twice": '{"name": "a", "name": "b"}',
    "line 2: YAML takes spaces, not tabs": "config:\n\tseed: 1",
    "line 1: this holds a no-break space": "name:\xa0a\npreset: b",
    "line 2: a comment starts with #": '{\n  // lower\n  "name": "a"\n}',
    "line 1: a comment starts with #": '// lower\n\n{\n  "name": "a"\n}',
    "line 1: .* quote text": "name: try: two",
    "line 2 is not UTF-8": "preset: a\nname: café".encode("cp1252"),
    "line 3: a second job": "name: a\n---\nname: b",
    "is not supported": "name: !!python/name:os.getcwd ''",
    "could be a thousand times more": "config: {steps: 10.000}",
    "should hold keys and values": "- name: a",
    "too many values": BOMB,
    "line 1: this expands": "a: &a [*a]",
    "nested too deeply": "[" * 5000,
    "over 1 MiB": "#" * 2**21,
    "unacceptable character": "name: a\x07",
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_bad_file_is_refused_with_its_cause(read, cause):
    with pytest.raises(TraindockError, match=cause):
        read(FAULTS[cause])


@pytest.mark.parametrize("setting", ["steps", "=1", "a..b=1", "steps.x=1", "tags=[a"])
def test_a_bad_setting_is_refused(read, setting):
    with pytest.raises(TraindockError, match="--set"):
        read(YAML, setting)

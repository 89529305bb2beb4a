"""An export from the command line."""

from pathlib import Path

FILES = ["example.py", "model.json", "model.onnx"]


def test_the_command_saves_an_export(traindock, trained):
    saved = traindock("export", "base", "-o", "out", "--json")
    assert saved == [f"out/{name}" for name in FILES]
    assert sorted(file.name for file in Path("out").iterdir()) == FILES
    refused = traindock("export", "base", "--set", "network=sar", status=2)
    assert "config.network: this comes from the weights" in refused.stderr

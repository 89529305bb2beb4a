"""What `make dist` has built. The wheel is installed elsewhere, over the present dependencies."""

import ast
import re
import subprocess
import sys
import tarfile
import zipfile
from importlib.metadata import Distribution, packages_distributions
from pathlib import Path

import pytest

from tests.support.daemons import Server
from traindock.installation import ROOT, SERVER_PACKAGES

PACKAGES = "traindock", *SERVER_PACKAGES
#: Read as files, or imported for us by SQLAlchemy, Celery, fsspec, Starlette and torch.onnx.
USED_WITHOUT_IMPORT = {
    "plotly", "torchmetrics", "psycopg", "redis", "s3fs", "python-multipart", "onnxscript",
}  # fmt: skip


def tracked(*paths):
    return set(subprocess.check_output(["git", "ls-files", *paths], cwd=ROOT, text=True).split())


def normalised(requirement):
    return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")


@pytest.fixture(scope="module")
def wheel():
    (file,) = ROOT.glob("dist/*.whl")
    return file


@pytest.fixture(scope="module")
def site(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    options = "--no-deps", "--no-index", "--no-compile", "--target", folder
    subprocess.run([sys.executable, "-m", "pip", "install", *options, wheel], check=True)
    return folder


def test_the_wheel_holds_the_packages_tracked_files_and_no_others(wheel):
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert held == tracked(*PACKAGES)


def test_the_source_package_holds_only_tracked_files():
    (file,) = ROOT.glob("dist/*.tar.gz")
    with tarfile.open(file) as archive:
        held = {name.partition("/")[2] for name in archive.getnames()}
    assert held - tracked() == {"PKG-INFO"}


def test_every_import_is_declared_and_every_dependency_is_used(site):
    modules = set()
    for file in site.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                modules.add(node.module)
    # Triton comes with the builds of torch that can use it.
    tops = {each.partition(".")[0] for each in modules} - {*PACKAGES, "triton"}
    owners = packages_distributions()
    imported = {normalised(owners[top][0]) for top in tops - sys.stdlib_module_names}
    requirements = Distribution.at(next(site.glob("*.dist-info"))).requires
    declared = {normalised(each) for each in requirements if not re.search("dev'|marks'", each)}
    assert declared == imported | USED_WITHOUT_IMPORT


def test_it_migrates_serves_and_trains_beside_a_users_files(site, tmp_path, monkeypatch):
    for name in SERVER_PACKAGES:
        (tmp_path / f"{name}.py").write_text("raise SystemExit('a file of the user ran')")
    monkeypatch.chdir(tmp_path)
    with Server(tmp_path / "a home", PYTHONPATH=site) as server:
        api = server.api
        (folder,) = set(re.findall(r'"(dashboard/\w+)/', api.get("/").text))
        for file in *tracked("app/dashboard"), "app/dashboard/plotly.js":
            api.get(file.replace("app/dashboard", folder)).raise_for_status()
        api.call("POST", "/datasets", json={"name": "words", "sample": "text_recognition"})
        api.wait(api.train("words"))
        # A traceback shows whose code ran.
        failed = api.wait(api.train("words", {"charset": "019"}), "failed")
        assert str(Path(site, "trainers/engine/run.py")) in api.log(failed["id"])

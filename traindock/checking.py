"""The engine's contract, run on a plugin and told in plain words."""

import os
import tempfile
import traceback
from dataclasses import replace
from pathlib import Path

from traindock.cli.terminal import write
from trainers.descriptor import Descriptor
from trainers.engine import own_code
from trainers.engine.contract import Broken, Inexact, check_task, contract_task
from trainers.engine.diagnosis import against_graphs, diagnose
from trainers.engine.isolated import warm_forks
from trainers.engine.plugins import check_presets, load_plugin
from trainers.errors import BrokenPlugin

GENERAL_ADVICE = (
    "keep all that training changes in parameters or buffers, and make no generator of your own"
)


def check_file(file: Path, dataset: Path | None) -> bool:
    # As in a worker: no GPU at import, and nothing imported from the current folder.
    os.environ.update(CUDA_VISIBLE_DEVICES="", PYTHONSAFEPATH="1")
    os.environ["OBJC_DISABLE_INITIALIZE_FORK_SAFETY"] = "YES"
    warm_forks()
    try:
        check_presets(plugin := load_plugin(str(file)))
    except BrokenPlugin as error:
        if error.__cause__:
            traceback.print_exception(error.__cause__)
        _tell("FAIL", f"{file.name} cannot be loaded: {error}")
        return False
    passed = [check_descriptor(each, dataset) for each in plugin.descriptors.values()]
    return all(passed)


def check_descriptor(descriptor: Descriptor, dataset: Path | None) -> bool:
    write(f"{descriptor.name}\n")
    _tell("ok", f"loads, with the presets {', '.join(descriptor.presets)}")
    if not (dataset or descriptor.write_sample):
        _tell("FAIL", "it has no `write_sample`; name a small dataset with --data")
        return False
    with tempfile.TemporaryDirectory(prefix="traindock-check-") as folder:
        try:
            return _check(descriptor, Path(folder), dataset)
        except Broken as error:
            _tell("FAIL", str(error))
        except Exception as error:
            traceback.print_exc()
            _tell("FAIL", own_code.explain(error))
    return False


def _check(descriptor: Descriptor, folder: Path, dataset: Path | None) -> bool:
    task = contract_task(descriptor, folder, dataset=dataset)
    probe = replace(task, folder=folder / "probe")
    try:
        check_task(task)
    except Inexact as error:
        _tell("FAIL", str(error))
        for finding in diagnose(probe) or [GENERAL_ADVICE]:
            _tell("why", finding)
        return False
    _tell("ok", "resumes to identical weights, and its saved weights score the same")
    try:
        check_task(replace(task, folder=folder / "two", config=task.config | {"accumulate": 1}), 2)
    except Broken as error:
        raise Broken(f"on two devices, {error}") from None
    _tell("ok", "does so on two devices too")
    for finding in diagnose(probe):
        _tell("note", f"harmless in this short run, but {finding}")
    for cause in (causes := against_graphs(probe)):
        _tell("FAIL", f"it is not `graphable`: {cause}")
    return not causes


def _tell(verdict: str, text: str) -> None:
    write(f"  {verdict:<4}  {text}\n")

import pytest

from tests.support.toys import toy
from trainers.engine.contract import Broken, check_trainer
from trainers.engine.model import trainer_class
from trainers.engine.runtime import fast_paths
from trainers.registry import TRAINERS


@pytest.mark.parametrize("name", TRAINERS)
def test_every_registered_trainer_resumes_bit_for_bit(name, tmp_path):
    check_trainer(TRAINERS[name], tmp_path)


@pytest.mark.parametrize("name", TRAINERS)
def test_every_preset_is_valid_and_tiny_has_any_dropout_on(name):
    presets = TRAINERS[name].presets
    configs = {preset: TRAINERS[name].config.model_validate(presets[preset]) for preset in presets}
    assert {"default", "tiny", "small"} <= set(configs)
    assert getattr(configs["tiny"], "dropout", 1) > 0


@pytest.mark.parametrize("name", ["Gan", "Diffusion", "MemoryTable", "MixedSources"])
def test_the_interface_fits_every_shape_of_trainer(name, tmp_path):
    check_trainer(toy(name), tmp_path)


@pytest.mark.parametrize(
    "changes",
    [
        {"optimizer": {"name": "adamw", "weight_decay": 0.1, "clip": 0.1}, "precision": "bf16"},
        {"optimizer": {"name": "sgd", "nesterov": True}, "precision": "fp16"},
        {"optimizer": {"name": "adadelta", "lr": 1}, "precision": "fp32", "loader_workers": 3},
        {"optimizer": {"name": "adam", "lr": 0.1}, "ema": 0.9},
    ],
    ids=lambda changes: changes["optimizer"]["name"],
)
def test_every_optimizer_and_precision_resumes_bit_for_bit(changes, tmp_path):
    check_trainer(toy("Classifier"), tmp_path, changes)


@pytest.mark.parametrize("name", ["HidesACounter", "HidesItsTable", "HidesAGenerator"])
def test_a_trainer_that_hides_state_fails(name, tmp_path):
    with pytest.raises(Broken, match="differs from an unbroken one in train/loss"):
        check_trainer(toy(name), tmp_path)


@pytest.mark.parametrize(
    ("name", "config", "by_default"),
    [
        ("text_recognition", {"network": "crnn"}, True),
        ("text_recognition", {"network": "grcnn"}, False),
        ("flow_completion", {}, False),
        ("video_inpainting", {}, False),
    ],
)
def test_a_fast_path_that_is_not_proven_is_taken_only_when_asked(name, config, by_default):
    for asked, taken in ("auto", by_default), (True, True), (False, False):
        given = TRAINERS[name].config(steps=1, compile=asked, cuda_graphs=asked, **config)
        paths = fast_paths(trainer_class(TRAINERS[name]), given, compiling_repays=True)
        assert paths == (taken, taken)

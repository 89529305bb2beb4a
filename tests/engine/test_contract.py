import pytest

from tests.support.toys import toy
from trainers.engine.contract import Broken, check_trainer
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


@pytest.mark.parametrize("name", ["flow_completion", "video_inpainting"])
@pytest.mark.parametrize(("asked", "resolved"), [("auto", False), (True, True)])
def test_the_video_trainers_take_the_fast_path_only_when_asked(name, asked, resolved):
    config = TRAINERS[name].config(steps=1, compile=asked, cuda_graphs=asked)
    assert (config.compile, config.cuda_graphs) == (resolved, resolved)

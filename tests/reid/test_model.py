import pytest
import torch
from pydantic import ValidationError
from torch._subclasses import FakeTensorMode
from torch.nn import functional
from torchvision.models import resnet18

from trainers.config import overlay
from trainers.engine.checkpoints import Weights
from trainers.engine.schedules import build_rate
from trainers.errors import JobError
from trainers.reid import losses
from trainers.reid.config import ReidConfig
from trainers.reid.networks.head import generalised_mean
from trainers.reid.networks.resnet import load_imagenet, resnet
from trainers.reid.objectives import OBJECTIVES
from trainers.reid.presets import PRESETS
from trainers.reid.trainer import Reid


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def configure(preset="tiny", **changes):
    return ReidConfig.model_validate(overlay(PRESETS[preset], changes))


def build(identities="abcde", **changes):
    return Reid(configure(**changes), {"identities": list(identities)})


def pixels(count=8):
    return torch.randint(256, (count, 48, 24, 3), dtype=torch.uint8)


@pytest.mark.parametrize(("identities", "momentum"), [(1, 0.5), (5, 0.9), (100, 0)])
def test_the_oim_update_equals_one_sample_after_another(identities, momentum):
    table, features = torch.zeros(identities, 8), torch.randn(40, 8)
    labels = torch.randint(identities, (40,))
    features[0] = 0  # All of it dropped out.
    expected = table.clone()
    for feature, label in zip(features, labels, strict=True):
        mixed = momentum * expected[label] + (1 - momentum) * feature
        expected[label] = functional.normalize(mixed, dim=0)
    losses.update_oim_table(table, features, labels, momentum, rounds=64)
    torch.testing.assert_close(table, expected)


def test_centres_move_as_plain_sgd_would_move_them():
    centres, features = torch.randn(5, 8, requires_grad=True), torch.randn(12, 8)
    labels = torch.randint(4, (12,))
    (gradient,) = torch.autograd.grad(losses.centre_loss(features, centres, labels), centres)
    expected = centres - 0.5 * gradient
    losses.update_centres(centres, features, labels)
    torch.testing.assert_close(centres, expected)


@pytest.mark.parametrize(
    ("loss", "crop"), list(zip(OBJECTIVES, ["shift", "zoom"] * 2, strict=True))
)
def test_a_step_reads_no_value_from_the_device(loss, crop):
    """Fake tensors have no values, so any such read would raise."""
    with FakeTensorMode():
        batch = {"pixels": pixels(), "labels": torch.arange(8) // 4, "repeats": torch.zeros(4)}
        values = build(loss=loss, crop=crop).step(batch, lambda _, loss: loss.backward())
    assert values["loss"].shape == values["precision"].shape == ()


@pytest.mark.parametrize(
    ("changes", "size", "is_unit"),
    [
        ({"loss": "strong"}, 192, True),
        ({"loss": "strong", "features": 32}, 32, True),
        ({"loss": "softmax"}, 128, False),
        ({"loss": "softmax", "features": 0}, 192, False),
        ({"loss": "softmax", "retrieve_with": "logits"}, 5, False),
        ({"loss": "oim"}, 128, True),
        ({"loss": "triplet"}, 128, False),
    ],
)
def test_each_loss_retrieves_with_its_own_embedding(changes, size, is_unit):
    model = build(**changes).eval()
    with torch.autocast("cpu", torch.bfloat16):
        features = model.embed(pixels())
    assert (features.shape, features.dtype) == ((8, size), torch.float32)
    assert features.norm(dim=1).allclose(torch.ones(8)) == is_unit


def test_mirror_average_gives_an_image_and_its_mirror_image_one_embedding():
    images = pixels()
    for is_on in True, False:
        model = build(mirror_average=is_on).eval()
        assert model.embed(images).allclose(model.embed(images.flip(2)), atol=1e-6) == is_on


def test_gem_is_the_cubic_mean_and_has_a_gradient_for_dead_channels():
    maps = torch.tensor([[[[0.0, 2]], [[0, 0]]]], requires_grad=True)
    pooled = generalised_mean(maps)
    pooled.sum().backward()
    assert pooled[0].tolist() == pytest.approx([4 ** (1 / 3), 0], abs=1e-5)
    assert maps.grad.isfinite().all()


def test_the_bnneck_has_no_shift_to_learn():
    model = build()
    frozen = [name for name, each in model.named_parameters() if not each.requires_grad]
    assert (frozen, model.objective.classifier.bias) == (["head.neck.0.bias"], None)


def test_imagenet_weights_load_whole_or_not_at_all():
    published, images = resnet18().eval(), torch.randn(1, 3, 64, 32)
    old_file = {k: v for k, v in published.state_dict().items() if "num_batches" not in k}
    trunk, _ = resnet("resnet18", last_stride=2)
    load_imagenet(trunk.eval(), old_file, "mine", "resnet18")
    torch.testing.assert_close(published.fc(trunk(images).mean((2, 3))), published(images))
    assert resnet("resnet18", last_stride=1)[0](images).shape == (1, 512, 4, 2)

    deeper = old_file | {"layer1.2.conv1.weight": old_file["layer1.1.conv1.weight"]}
    with pytest.raises(JobError, match=r"mine is no resnet18 .* layer1\.2\.conv1\.weight"):
        load_imagenet(trunk, deeper, "mine", "resnet18")


@pytest.mark.parametrize(
    ("changes", "taken"),
    [
        ({}, {"trunk", "head", "objective"}),
        ({"identities": "vwxyz"}, {"trunk", "head"}),
        ({"identities": "ab", "loss": "oim"}, {"trunk"}),
    ],
)
def test_a_warm_start_takes_what_still_means_the_same(changes, taken):
    source, model = build(), build(**changes)
    tensors = {name: torch.full_like(each, 7) for name, each in source.saved_tensors().items()}
    about = {"config": source.config.model_dump(mode="json"), "facts": source.facts}
    notes = model.load_weights(Weights(tensors, about))
    for name, tensor in model.saved_tensors().items():
        assert (tensor == 7).all() == (name.partition(".")[0] in taken), name
    assert len(notes) == bool(changes)


@pytest.mark.parametrize(
    ("preset", "factor"),
    [
        ("default", lambda e: min(1, 0.01 + 0.099 * e) * 0.1 ** ((e >= 40) + (e >= 70))),
        ("open_reid_softmax", lambda e: 0.1 ** (e // 40)),
        ("open_reid_oim", lambda e: 0.1 ** (e // 40)),
        ("open_reid_inception_oim", lambda e: 0.1 ** (e // 60)),
        ("open_reid_triplet", lambda e: 0.001 ** (max(0, e - 100) / 50)),
    ],
)
def test_published_recipes_have_their_rates_and_train_on_everyone(preset, factor):
    config = configure(preset)
    rate = build_rate(config.schedule, config.optimizer.lr, config.timeline(7))
    epochs = range(config.epochs)
    assert [rate(7 * e) for e in epochs] == pytest.approx([factor(e) for e in epochs])
    assert config.validation_share == 0


def test_imagenet_weights_follow_the_network():
    assert configure("default", network="resnet34").pretrained == "timm/resnet34.tv_in1k"
    assert configure("default", network="inception").pretrained is None


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"batch_size": 30}, "multiple of images_per_identity"),
        ({"batch_size": 4}, "needs two identities, so batch_size must be at least 8"),
        ({"accumulate": 16}, "needs two identities, so batch_size must be at least 128"),
        ({"loss": "oim", "batch_size": 1}, "needs two images"),
        ({"retrieve_with": "logits"}, "only with softmax"),
        ({"pretrained": "timm/resnet18.tv_in1k"}, "is no resnet50"),
        ({"network": "inception", "pretrained": "mine"}, "from scratch"),
    ],
)
def test_settings_that_contradict_each_other_are_refused(changes, message):
    with pytest.raises(ValidationError, match=message):
        configure("default", **changes)


def test_imagenet_weights_inside_a_training_checkpoint_are_refused_by_name():
    trunk, _ = resnet("resnet18", 1)
    with pytest.raises(JobError, match=r"holds 'state_dict', which is no tensor"):
        load_imagenet(trunk, {"state_dict": trunk.state_dict(), "epoch": 9}, "mine", "resnet18")

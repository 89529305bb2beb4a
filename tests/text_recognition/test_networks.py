import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from rapidfuzz.distance import Levenshtein
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from tests.text_recognition.conftest import TEXT
from trainers.engine.checkpoints import Weights
from trainers.errors import JobError
from trainers.text_recognition.codec import EOS, GO, AttentionCodec, CtcCodec
from trainers.text_recognition.metrics import confusions, edit_distances
from trainers.text_recognition.networks import NETWORKS
from trainers.text_recognition.trainer import TextRecognition

ATTENTION = ["fan", "sar", "dan", "satrn"]


def build(network, charset="abc", **changes):
    torch.manual_seed(len(charset))
    config = TEXT.config(**TEXT.presets["tiny"] | {"network": network, "max_length": 6} | changes)
    return TextRecognition(config, {"charset": charset, "image_width": 64, "fold_case": False})


@pytest.mark.parametrize("name", ATTENTION)
@torch.no_grad()
def test_free_running_equals_teacher_forcing_on_its_own_output(name):
    """So no decoder can see ahead, and cached state equals state worked out afresh."""
    network = build(name).network.eval()
    network.classifier.bias[EOS] = -100
    state = network.encode(torch.randn(3, 1, 32, 64))
    free = network.greedy(state)
    assert free.shape[1] == 6 + 1
    targets = torch.cat([torch.full((3, 1), GO), network.codec.best_path(free)], 1)
    assert_close(network.taught(state, targets), free)


class HostTraffic(TorchDispatchMode):
    """Collects what would wait for a GPU or copy to it, which a CUDA graph forbids."""

    def __init__(self):
        super().__init__()
        self.found = set()

    def __torch_dispatch__(self, operation, _types, args=(), kwargs=None):
        name = operation.overloadpacket.__name__
        by_mask = name in ("index", "index_put_") and any(
            index is not None and index.dtype == torch.bool for index in args[1]
        )
        if by_mask or name in ("_local_scalar_dense", "nonzero", "masked_select", "lift_fresh"):
            self.found.add(name)
        return operation(*args, **kwargs or {})


@pytest.mark.parametrize("name", NETWORKS)
def test_a_step_in_bf16_reaches_every_parameter_and_never_the_host(name):
    trainer = build(name, channels=3, distort=1, width_factor=0.07)
    targets = torch.from_numpy(trainer.codec.encode(["ab", "ccc"]))
    batch = {"pixels": torch.randint(256, (2, 32, 64, 3), dtype=torch.uint8), "targets": targets}
    losses = []
    with HostTraffic() as traffic, torch.autocast("cpu", torch.bfloat16):
        values = trainer.step(batch, lambda _, loss: losses.append(loss))
        assert not traffic.found
        values["loss"].item()
        assert traffic.found
    losses[0].backward()
    assert all(p.grad is not None and p.grad.isfinite().all() for p in trainer.parameters())


@pytest.mark.parametrize("name", NETWORKS)
@torch.no_grad()
def test_fine_tuning_keeps_what_was_learnt_of_shared_characters(name):
    before, after = build(name, "abcx").eval(), build(name, "文cb字a").eval()
    notes = after.load_weights(Weights(before.saved_tensors(), {"facts": before.facts}))
    assert notes[0].startswith("2 characters are new")
    assert notes[1] == "1 characters are dropped: 'x'"
    images = torch.randn(2, 1, 32, 64)

    def shared_logits(trainer):
        codec = trainer.codec
        logits = trainer.network(images, torch.from_numpy(codec.encode(["abc", "cab"])))
        return logits[..., [*range(codec.specials), *(codec.ids[c] for c in "abc")]]

    assert_close(shared_logits(after), shared_logits(before))


@pytest.mark.parametrize("other", [{"network": "sar"}, {"network": "crnn", "width_factor": 0.1}])
def test_weights_of_another_network_are_refused(other):
    before = build(**other)
    with pytest.raises(JobError, match="do not fit this network"):
        build("crnn").load_weights(Weights(before.saved_tensors(), {"facts": before.facts}))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"network": "crnn", "image_height": 48}, "crnn needs image_height 32"),
        ({"network": "dan", "image_width": 100}, "multiple of 64"),
        ({"train_sources": [{"path": "a", "ratio": 1}, "b"]}, "every source a ratio"),
        ({"train_sources": [{"path": "a", "ratio": 0.5}]}, "add up to 1, not 0.5"),
        ({"test_sources": [{"path": "a", "ratio": 1}]}, "only training sources"),
    ],
)
def test_settings_that_cannot_work_are_refused(config, message):
    with pytest.raises(ValidationError, match=message):
        TEXT.config(steps=1, **config)


def test_ctc_confidence_is_the_product_over_the_first_frames_of_characters():
    frames = torch.tensor([[0.1, 0.9], [0.3, 0.7], [0.6, 0.4], [0.2, 0.8]])
    silent = torch.tensor([[0.9, 0.1]] * 4)
    texts, confidences = CtcCodec("a").decode(torch.stack([frames, silent]).log())
    assert texts == ["aa", ""]
    assert confidences == pytest.approx([0.9 * 0.8, 0.9**4])


def test_attention_never_chooses_go_and_its_confidence_ends_with_eos():
    ending = torch.tensor([[0.6, 0.1, 0.3], [0.1, 0.7, 0.2], [0.1, 0.1, 0.8]])
    endless = torch.tensor([[0.05, 0.05, 0.9]] * 3)
    texts, confidences = AttentionCodec("a").decode(torch.stack([ending, endless]).log())
    assert texts == ["a", "aaa"]
    assert confidences == pytest.approx([0.3 * 0.7, 0.9**3])


@given(*[st.lists(st.integers(0, 3), min_size=1, max_size=9)] * 2)
def test_distances_on_the_device_pass_over_gaps(guess, truth):
    expected = Levenshtein.distance(*([i for i in each if i] for each in (guess, truth)))
    assert edit_distances(torch.tensor([guess]), torch.tensor([truth])).item() == expected


def test_confusions_count_swapped_missed_and_added_characters():
    counted = confusions(["1O0", "O", "ac", "xyz!"], ["100", "0", "abc", "xyz"], "exact")
    assert counted == {("0", "O"): 2, ("b", ""): 1, ("", "!"): 1}

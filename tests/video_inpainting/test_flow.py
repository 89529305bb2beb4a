import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.models.optical_flow import Raft_Large_Weights, raft_large

from tests.video_inpainting.films import pictures
from trainers.errors import JobError
from trainers.video_inpainting.flow.estimators import Dis, Raft, _renamed

CPU = torch.device("cpu")


def check_finds_a_pan(estimator):
    scene = np.array(Image.fromarray(pictures(1, 144, 80)[0]).resize((200, 110)))
    frames = [scene[10 + at : 74 + at, 20 - 3 * at : 180 - 3 * at] for at in range(3)]
    flows = np.stack(list(estimator(iter(frames))))
    assert flows.shape == (2, 2, 2, 64, 160)
    assert np.median(flows, axis=(0, 3, 4)) == pytest.approx(np.array([[3, -1], [-3, 1]]), abs=0.3)


def test_dis_finds_a_pan():
    check_finds_a_pan(Dis(threads=2))


@pytest.mark.parametrize("size", [(16, 16), (16, 400), (400, 16), (24, 48)])
def test_dis_takes_the_smallest_frames(size):
    (pair,) = Dis(threads=0)(pictures(2, *size))
    assert np.isfinite(pair).all()


def test_the_authors_raft_finds_a_pan_in_frames_smaller_than_it_takes(real_data):
    raft = Raft(real_data / "video_inpainting/raft_small", 12, CPU)
    assert raft.name.startswith("raft-small-")
    check_finds_a_pan(raft)


def test_raft_large_comes_from_torchs_hub_folder_or_a_file(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    file = tmp_path / "hub/checkpoints" / Raft_Large_Weights.C_T_V1.url.rpartition("/")[2]
    file.parent.mkdir(parents=True)
    torch.save(raft_large().state_dict(), file)
    from_hub = Raft(None, 1, CPU)
    assert from_hub.name == Raft(file, 1, CPU).name != Raft(file, 2, CPU).name
    assert next(from_hub(pictures(2, 48, 32))).shape == (2, 2, 32, 48)
    torch.save({"weight": torch.zeros(1)}, file)
    with pytest.raises(JobError, match="holds no RAFT"):
        Raft(file, 1, CPU)


def test_the_authors_names_for_raft_large_become_torchvisions():
    theirs = [
        "cnet.norm1.running_mean",
        "cnet.layer2.0.norm2.weight",
        "cnet.layer2.0.downsample.1.weight",
        "cnet.conv2.bias",
        "update_block.gru.convq2.weight",
        "update_block.encoder.convc2.weight",
        "update_block.mask.0.bias",
        "update_block.mask.2.bias",
        "cnet.layer2.0.norm3.weight",
    ]
    ours = _renamed({f"module.{name}": None for name in theirs})
    assert len(ours) == len(theirs) - 1 and ours.keys() <= raft_large().state_dict().keys()

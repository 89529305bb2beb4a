"""Folders laid out as the published ones, with generated weights."""

import pickle

import numpy as np
import torch

from tests.text_to_motion.reference import MANIFEST, clip_weights, weight
from trainers.text_to_motion.config import TextToMotionConfig
from trainers.text_to_motion.networks import Denoiser
from trainers.text_to_motion.presets import PRESETS

OPTIONS = {"dataset_name": "t2m", "num_layers": 1, "latent_dim": 16, "diffusion_steps": 25}
CLIP_SIZES = {"width": 64, "mlp": 8, "layers": 1}
MEAN, STD = np.linspace(-1, 1, 263), np.linspace(0.5, 0.01, 263)
WORDS = ["unk", "sos", "eos", "walk", "run", "person", "café", *map(str, range(300))]
VECTORS = np.random.default_rng(0).standard_normal((len(WORDS), 300))


def write_options(folder, **changes):
    lines = [f"{name}: {value}" for name, value in (OPTIONS | changes).items()]
    (folder / "opt.txt").write_text("\n".join(["---- Options ----", *lines, "---- End ----", ""]))


def write_statistics(folder, mean=MEAN, std=STD, prefix=""):
    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / f"{prefix}mean.npy", mean)
    np.save(folder / f"{prefix}std.npy", std)


def write_run(folder):
    """Returns the denoiser's tensors."""
    config = TextToMotionConfig.model_validate(
        PRESETS["motiondiffuse"] | {"width": 16, "layers": 1}
    )
    denoiser = Denoiser(config, 263, CLIP_SIZES["width"]).state_dict()
    tower = {name: tensor.half() for name, tensor in clip_weights(CLIP_SIZES).items()}
    tensors = denoiser | tower | {"clip.visual.proj": torch.zeros(3)}
    (folder / "model").mkdir(parents=True)
    torch.save({"encoder": tensors, "opt_encoder": {}, "ep": 9}, folder / "model/latest.tar")
    torch.save({"encoder": dict.fromkeys(tensors)}, folder / "model/ckpt_e005.tar")
    write_statistics(folder / "meta")
    write_options(folder, no_eff=True, checkpoints_dir="C:/runs")
    return denoiser


def write_glove(folder, protocol=3):
    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / "our_vab_data.npy", VECTORS)
    rows = {word: WORDS.index(word) for word in sorted(WORDS)}
    (folder / "our_vab_idx.pkl").write_bytes(pickle.dumps(rows, protocol))
    return folder


def write_evaluator(folder):
    networks = {
        network: {key: weight(f"{network}.{key}", shape) for key, shape in keys.items()}
        for network, keys in MANIFEST["evaluator_humanml3d"].items()
    }
    (models := folder / "t2m/text_mot_match/model").mkdir(parents=True)
    torch.save(
        networks | {"epoch": 28}, models / "finest.tar", _use_new_zipfile_serialization=False
    )
    write_glove(folder / "glove")
    write_statistics(folder / "t2m/Comp_v6_KLD01/meta")
    write_statistics(folder, MEAN[:251], STD[-251:], "kit_")
    return folder

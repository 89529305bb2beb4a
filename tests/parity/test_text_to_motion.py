"""MotionDiffuse's and the published evaluator's numbers, on generated inputs and weights."""

import numpy as np
import pytest
import torch

from tests.text_to_motion.reference import MANIFEST, clip_weights, read, weight
from trainers.engine.frechet import frechet_distance
from trainers.engine.optimizers import Optim, Optimizer
from trainers.text_to_motion import metrics
from trainers.text_to_motion.config import TextToMotionConfig
from trainers.text_to_motion.diffusion import Diffusion
from trainers.text_to_motion.evaluator.importing import renamed
from trainers.text_to_motion.evaluator.networks import Evaluator
from trainers.text_to_motion.features import Scaling, joint_positions
from trainers.text_to_motion.losses import summed_error
from trainers.text_to_motion.networks import Denoiser, real_frames
from trainers.text_to_motion.presets import PRESETS
from trainers.text_to_motion.skeletons import HUMANML3D, KIT
from trainers.text_to_motion.text import clip
from trainers.text_to_motion.text.encoders import Clip

PUBLISHED = TextToMotionConfig.model_validate(PRESETS["motiondiffuse"])
DIFFUSION = Diffusion(PUBLISHED.diffusion_steps, PUBLISHED.prediction == "noise")
KEYS = {
    "D": "width",
    "D_ff": "ff_width",
    "layers": "layers",
    "H": "heads",
    "L": "text_width",
    "L_ff": "text_ff_width",
    "text_layers": "text_layers",
    "H_text": "text_heads",
    "attention": "attention",
}


def check(ours, reference, lengths=None):
    """Motions are compared one by one, on their real frames."""
    if lengths is not None:
        for one, other, length in zip(ours, reference, lengths, strict=True):
            check(one[:length], other[:length])
        return
    ours = torch.as_tensor(ours).detach()
    assert ours.shape == reference.shape
    assert (ours - reference).abs().max() <= 1e-4 * reference.abs().max()


def build(name):
    values, sizes = read(name)
    config = PUBLISHED.model_copy(update={ours: sizes[theirs] for theirs, ours in KEYS.items()})
    denoiser = Denoiser(config, sizes["F"], sizes["C"], sizes["T_max"])
    denoiser.load_state_dict({k: weight(k, v.shape) for k, v in denoiser.state_dict().items()})
    return denoiser, values


def answer(denoiser, values, noisy=None, level=None, real_tokens=None):
    noisy = values["x_t"] if noisy is None else noisy
    levels = values["in.t"] if level is None else torch.full_like(values["in.t"], level)
    text = denoiser.read(values["in.tokens"], values["in.pool"], real_tokens)
    return denoiser(noisy, levels, real_frames(values["in.length"], noisy.shape[1]), text)


@pytest.fixture(params=["denoiser_linear", "denoiser_full"])
def small(request):
    return build(request.param)


def test_every_stage_of_the_denoiser(small):
    denoiser, values = small
    lengths, seen, block = values["in.length"], {}, denoiser.blocks[0]
    watched = {
        "text_seq": denoiser.text_ln,
        "text_global": denoiser.text_proj,
        "block0.sa": block.sa_block,
        "block0.ca": block.ca_block,
        "block0.ffn": block.ffn,
    }
    for name, module in watched.items():
        module.register_forward_hook(lambda _, __, out, name=name: seen.update({name: out}))
    block.register_forward_pre_hook(lambda _, inputs: seen.update(cond=inputs[-1]))

    noisy = DIFFUSION.add_noise(values["in.x0"], values["in.t"], values["in.noise"])
    check(noisy, values["x_t"], lengths)
    check(answer(denoiser, values, noisy), values["eps"], lengths)
    for name in *watched, "cond":
        check(seen[name], values[name], lengths if name.startswith("block") else None)


@pytest.mark.parametrize("training", [True, False])
@torch.no_grad()
def test_masked_text(small, training):
    denoiser, values = small
    real = torch.arange(values["in.tokens"].shape[1]) <= values["in.pool"][:, None]
    ours = answer(denoiser.train(training), values, real_tokens=real)
    check(ours, values["eps_text_masked"], values["in.length"])


@pytest.mark.parametrize(
    ("name", "eta"), [("ddpm_step", 1), ("ddim_step_eta0", 0), ("ddim_step_eta05", 0.5)]
)
def test_one_sampling_step(small, name, eta):
    denoiser, values = small
    given = values["x_t"], answer(denoiser, values), values["in.t"], values["in.step_noise"]
    ours = [DIFFUSION.step(x, eps, t, t - 1, eta, z) for x, eps, t, z in zip(*given, strict=True)]
    check(ours, values[name], values["in.length"])


def test_few_step_sampling(small):
    denoiser, values = small
    ours = DIFFUSION.sample(
        lambda *at: answer(denoiser, values, *at), values["in.step_noise"], 5, 0
    )
    check(ours, values["ddim_5_steps"], values["in.length"])


def test_training_steps_of_the_published_recipe(small):
    denoiser, values = small
    parameters, lengths = list(denoiser.parameters()), values["in.length"]
    optimizer = Optimizer(Optim(parameters), PUBLISHED, PUBLISHED.timeline(1), graphed=False)
    gradients = [name for name in values if name.startswith("grad.")]
    assert gradients
    for step, (loss, norm) in enumerate(zip(values["loss"], values["grad_norm"], strict=True)):
        text = denoiser.read(values["in.tokens"], values["in.pool"], None)
        drawn = values["in.t"], values["in.noise"]
        ours = summed_error(denoiser, DIFFUSION, values["in.x0"], lengths, text, *drawn)
        (ours := ours / lengths.sum()).backward()
        check(ours, loss)
        for name in gradients * (step == 0):
            check(denoiser.get_parameter(name.removeprefix("grad.")).grad, values[name])
        check(torch.nn.utils.clip_grad_norm_(parameters, optimizer.settings.clip), norm)
        optimizer.set_rate(step)
        optimizer.inner.step()
        optimizer.inner.zero_grad()


@torch.no_grad()
def test_the_denoiser_at_its_default_size():
    denoiser, values = build("denoiser_default_size")
    check(answer(denoiser.eval(), values), values["eps"], values["in.length"])
    assert sum(parameter.numel() for parameter in denoiser.parameters()) == 87_152_135


def shapes(tensors):
    return {name: list(tensor.shape) for name, tensor in tensors.items()}


@pytest.mark.parametrize("attention", ["linear", "full"])
@pytest.mark.parametrize(("name", "skeleton"), [("humanml3d", HUMANML3D), ("kit", KIT)])
def test_names_and_shapes_are_the_published_ones(name, skeleton, attention):
    published = MANIFEST[f"evaluator_{name}"]
    with torch.device("meta"):
        config = PUBLISHED.model_copy(update={"attention": attention})
        denoiser = Denoiser(config, skeleton.features, 512)
        evaluator = Evaluator(skeleton.features, 1, 512, 0).state_dict()
        theirs = {
            net: {k: torch.empty(s) for k, s in each.items()} for net, each in published.items()
        }
    assert shapes(denoiser.state_dict()) == MANIFEST[f"denoiser_{name}"]
    del evaluator["text_encoder.word_vectors.weight"]
    assert shapes(evaluator) == shapes(renamed(theirs))


def test_the_noise_schedule():
    values, _ = read("schedule")
    posterior = [DIFFUSION.fresh_variance(t, t - 1, 1) for t in range(DIFFUSION.levels)]
    np.testing.assert_allclose(DIFFUSION.beta, values["beta"].numpy(), rtol=1e-9)
    np.testing.assert_allclose(DIFFUSION.alpha_bar[:-1], values["alpha_bar"].numpy(), rtol=1e-9)
    np.testing.assert_allclose(posterior, values["posterior_variance"].numpy(), rtol=1e-9)


@torch.no_grad()
def test_clip_tokens_and_features():
    values, sizes = read("clip_text")
    assert clip.tokenizer()(sizes["captions"]).equal(values["in.ids"])
    encoder = Clip(clip.text_tower(clip_weights(sizes))).eval()
    tokens, pools = zip(*encoder(sizes["captions"], torch.device("cpu")), strict=True)
    check(torch.stack(tokens), values["tokens"])
    assert list(pools) == values["pool"].tolist()


@pytest.mark.parametrize("name", ["humanml3d", "kit"])
def test_joints_and_normalisation(name):
    values, _ = read("features")
    features, mean, std = (
        values[f"in.{name}.{key}"].numpy() for key in ("features", "mean", "std")
    )
    scaling = Scaling(mean, std).biased(PUBLISHED.feat_bias)
    check(joint_positions(features), values[f"{name}.joints"])
    check(scaling.normalise([features], len(features))[0], values[f"{name}.normalised"])
    check(scaling.restore(values[f"{name}.normalised"].numpy()), torch.from_numpy(features))


@torch.no_grad()
def test_the_evaluator():
    values, sizes = read("evaluator")
    published = {
        network: {key: weight(f"{network}.{key}", shape) for key, shape in keys.items()}
        for network, keys in MANIFEST["evaluator_humanml3d"].items()
    }
    vectors = values["in.word_vectors"].flatten(0, 1)
    evaluator = Evaluator(sizes["F"], len(vectors), 512, 0.2).eval()
    evaluator.load_state_dict(renamed(published) | {"text_encoder.word_vectors.weight": vectors})

    movements = evaluator.movement_encoder(values["in.motion"])
    check(movements[0], values["movement_0"])
    check(evaluator.motion_encoder(movements, values["in.length"]), values["motion_embedding"])
    words = torch.arange(len(vectors)).view_as(values["in.word_class"])
    texts = evaluator.text_encoder(words, values["in.word_class"], values["in.text_length"])
    check(texts, values["text_embedding"])


def test_the_metrics():
    values = {name: tensor.numpy() for name, tensor in read("metrics")[0].items()}
    generated = values["in.generated"]
    matching = metrics.matching_scores(values["in.text"], generated)
    ours = {
        "r_precision": [matching[f"r_precision_{top}"] for top in (1, 2, 3)],
        "mm_dist": matching["mm_dist"],
        "fid": frechet_distance(values["in.real"], generated),
        "diversity": metrics.pair_distance(generated, values["in.diversity_pairs"]),
        "multimodality": metrics.pair_distance(
            values["in.repeats"], values["in.multimodality_pairs"]
        ),
    }
    assert set(ours) == {name for name in values if not name.startswith("in.")}
    for name, value in ours.items():
        np.testing.assert_allclose(value, values[name], rtol=1e-6, err_msg=name)

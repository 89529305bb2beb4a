"""All that a diffusion job reads before its first step: clips, captions and the evaluator."""

from dataclasses import dataclass

import numpy as np

from trainers.config import Split
from trainers.engine.context import Context
from trainers.engine.trainer import Prepared
from trainers.errors import DataError
from trainers.text_to_motion.captions import tidy
from trainers.text_to_motion.clips import Item
from trainers.text_to_motion.config import TextToMotionConfig
from trainers.text_to_motion.data import Motions, read_motions
from trainers.text_to_motion.evaluator.embedding import Embedder
from trainers.text_to_motion.evaluator.trainer import load_evaluator
from trainers.text_to_motion.features import Scaling
from trainers.text_to_motion.generation import Wish
from trainers.text_to_motion.skeletons import MAX_FRAMES
from trainers.text_to_motion.text.store import CaptionFeatures, CaptionStore

PREVIEWS = 3


@dataclass(frozen=True)
class Data:
    splits: dict[Split, list[Item]]
    captions: dict[Split, CaptionFeatures]
    #: What previews show, with the features of its captions.
    shown: tuple[list[Wish], CaptionFeatures]
    evaluator: Embedder | None


def wishes_of(config: TextToMotionConfig) -> list[Wish]:
    return [Wish(tidy(prompt.text), prompt.length) for prompt in config.prompts]


def prepare_data(config: TextToMotionConfig, context: Context) -> Prepared[Data]:
    motions, training = read_motions(config, context), context.task.kind == "train"
    features = len(motions.facts["mean"])
    if training and config.prediction == "noise" and config.width <= features:
        context.notice(
            f"{config.width} channels cannot carry the noise of {features} features, so samples "
            f"will be noise although the loss falls; set width above {features}, "
            'or prediction to "motion"'
        )
    evaluator = _evaluator(motions, context)

    store = CaptionStore(context)
    captions = {
        split: store.cached(caption.text for item in items for caption in item.captions)
        for split, items in motions.splits.items()
    }
    split: Split = "validation" if "validation" in captions else next(iter(captions))
    shown = _spaced_wishes(motions.splits[split]), captions[split]
    if training and (wishes := wishes_of(config)[:PREVIEWS]):
        shown = wishes, store.cached(wish.caption for wish in wishes)

    encoder = context.earlier_facts.get("encoder")
    if encoder and (context.task.resume or not training):
        captions[split].require(encoder)
    elif encoder and not captions[split].are_from(encoder):
        context.notice(
            "the weights were trained with another text encoder, and must learn this one"
        )
    facts = motions.facts | {"encoder": captions[split].encoder}
    data = Data(motions.splits, captions, shown, evaluator)
    return Prepared(data, facts, frozenset(motions.splits), motions.fingerprint)


def _spaced_wishes(items: list[Item]) -> list[Wish]:
    places = np.linspace(0, len(items) - 1, min(PREVIEWS, len(items)), dtype=int)
    return [
        Wish(items[at].captions[0].text, min(len(items[at].motion), MAX_FRAMES)) for at in places
    ]


def _evaluator(motions: Motions, context: Context) -> Embedder | None:
    """Loaded now, so that one that does not fit fails the job before it trains."""
    training = context.task.kind == "train"
    items = motions.splits.get("test") if training else next(iter(motions.splits.values()))
    evaluator = load_evaluator(context)
    if evaluator is None:
        if not training:
            context.notice("scoring the loss only; R-precision and FID need config.evaluator")
        return None
    ours = f"{Scaling.of(motions.facts).skeleton.name} at {motions.facts['fps']:g} fps"
    theirs = f"{evaluator.scaling.skeleton.name} at {evaluator.fps:g} fps"
    if ours != theirs:
        raise DataError(f"the evaluator reads {theirs}, not {ours}")
    if items is None:
        context.notice("the dataset has no test split, so only an evaluate job uses the evaluator")
    elif len(items) == 1:
        raise DataError("an evaluator compares clips, but the split to score has only one")
    elif note := evaluator.vocabulary.misfit([c for item in items for c in item.captions]):
        context.notice(note)
    return evaluator

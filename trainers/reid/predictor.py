"""Embedding and matching crops in plain Python."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from trainers.engine.pictures import Pictures, is_one, listed, stacked
from trainers.engine.predictor import Predictor
from trainers.errors import DataError
from trainers.reid.crops import Resize
from trainers.reid.evaluation import Retrieval
from trainers.reid.prediction import closest
from trainers.reid.trainer import Reid


class ReidPredictor(Predictor[Reid]):
    def predict(self, images: Pictures) -> np.ndarray:
        """A crop's embedding, or a row for each of several."""
        with self._running() as context:
            features = _embed(images, Retrieval(self.trainer.embed, self.trainer.config, context))
        return (features[0] if is_one(images) else features).numpy()

    def match(self, queries: Pictures, gallery: Pictures) -> list[Any]:
        """The `index` and `distance` of a query's nearest in the gallery; a list for several."""
        with self._running() as context:
            retrieval = Retrieval(self.trainer.embed, self.trainer.config, context)
            found = closest(_embed(queries, retrieval), _embed(gallery, retrieval), retrieval)
            matches = [[{"index": at, "distance": d} for at, d in ranked] for ranked in found]
        return matches[0] if is_one(queries) else matches


def _embed(images: Pictures, retrieval: Retrieval) -> Tensor:
    if not (crops := listed(images)):
        raise DataError("give at least one picture")
    resize, batches = Resize(*retrieval.config.image_size), retrieval.batches(len(crops))
    decoded = retrieval.context.each(lambda part: stacked(crops[part], resize), batches)
    return torch.cat(list(map(retrieval.embed_batch, decoded)))

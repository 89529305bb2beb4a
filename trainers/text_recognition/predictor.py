"""Reading crops in plain Python."""

from functools import partial
from typing import Any

from trainers.engine.pictures import Pictures, is_one, listed, stacked
from trainers.engine.predictor import Predictor
from trainers.text_recognition.trainer import TextRecognition


class TextPredictor(Predictor[TextRecognition]):
    def predict(self, images: Pictures) -> Any:
        """A crop's `text` and `confidence`, or a list of them for several."""
        crops, trainer, size = listed(images), self.trainer, self.trainer.config.inference_batch
        batches = [crops[start : start + size] for start in range(0, len(crops), size)]
        with self._running() as context:
            answers = [
                {"text": text, "confidence": confidence}
                for pixels in context.each(partial(stacked, preprocessing=trainer.resize), batches)
                for text, confidence in zip(*trainer.read(pixels, context.device), strict=True)
            ]
        return answers[0] if is_one(images) else answers

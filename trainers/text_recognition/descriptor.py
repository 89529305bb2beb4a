"""Text recognition as the server sees it."""

from trainers.descriptor import Descriptor
from trainers.text_recognition.config import TextRecognitionConfig
from trainers.text_recognition.layout import LAYOUTS, check_dataset
from trainers.text_recognition.presets import PRESETS

TEXT_RECOGNITION = Descriptor(
    name="text_recognition",
    summary="Reads a cropped word or line of text.",
    config=TextRecognitionConfig,
    presets=PRESETS,
    best={"accuracy": "max", "one_minus_ned": "max"},
    trainer="trainers.text_recognition.trainer:TextRecognition",
    layouts=LAYOUTS,
    check_dataset=check_dataset,
    write_sample="trainers.text_recognition.sample:write_sample",
    sample_size=4000,
    predicts_from="image",
    exports=True,
    predictor="trainers.text_recognition.predictor:TextPredictor",
)

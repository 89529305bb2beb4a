"""Re-identification as the server sees it."""

from trainers.descriptor import Descriptor
from trainers.reid.config import ReidConfig
from trainers.reid.layout import LAYOUTS
from trainers.reid.presets import PRESETS
from trainers.reid.requirements import check_dataset

REID = Descriptor(
    name="reid",
    summary="Finds a person or a vehicle again in other cameras' pictures.",
    config=ReidConfig,
    presets=PRESETS,
    best={"allshots_rank1": "max", "mAP": "max"},
    trainer="trainers.reid.trainer:Reid",
    layouts=LAYOUTS,
    check_dataset=check_dataset,
    write_sample="trainers.reid.sample:write_sample",
    sample_size=1200,
    headline="mAP",
    predicts_from="image",
    exports=True,
    predictor="trainers.reid.predictor:ReidPredictor",
)

"""A plugin for tests that must catch a job while it runs. It waits, where others would compute."""

import os
import time

from toys import Classifier, ToyConfig, write_sample

from trainers.engine.trainer import Trainer

STEP_SECONDS = 0.02


class Config(ToyConfig):
    #: Steps are slow while there is anything at this path.
    brake: str = ""


class Paced(Classifier, Trainer[Config, dict]):
    name = "paced"
    presets = {"default": {"batch_size": 12, "log_every": 7, "evaluate_every": 50}}  # noqa: RUF012
    sample_size = 120
    write_sample = staticmethod(write_sample)

    def step(self, batch, update):
        if os.path.exists(self.config.brake):
            time.sleep(STEP_SECONDS)
        return super().step(batch, update)

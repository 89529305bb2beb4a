"""Real clips. The `small` presets' own scores take minutes, and are in the manual."""

import numpy as np
from PIL import Image

from tests.support.tasks import result_of, weights_file
from tests.video_inpainting.films import difference, read_film, sound_packets


def test_a_small_model_starts_as_good_as_the_classical_fill(job, real_data):
    """An untrained model is that fill, and gives 21.2 dB."""
    config = {"width_factor": 0.0625, "validation_share": 0}
    run = job(real_data / "video_inpainting/davis_mini", config, preset="small")
    assert result_of(run)["test/hole_psnr"] >= 20.6


def test_a_real_video_keeps_its_size_timing_and_sound(job, real_data, second_stage):
    folder = real_data / "video_inpainting/running_car"
    run = job(folder, kind="predict", weights=weights_file(second_stage))
    assert result_of(run)["size"] == "972x540"
    source, result = folder / "running_car.mp4", run.outcome.artifacts[0].file
    (before, *timing), (after, *new_timing) = read_film(source), read_film(result)
    assert new_timing == timing and sound_packets(result) == sound_packets(source)
    hole = np.array(Image.open(folder / "mask.png").convert("L").resize((972, 540))) > 0
    inside, outside = (difference(after[::9, at], before[::9, at]) for at in (hole, ~hole))
    assert outside < 2 < inside < 25

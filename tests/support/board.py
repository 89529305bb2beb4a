import logging

import numpy as np
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

logging.getLogger("tensorboard").setLevel(logging.ERROR)  # It warns of each resume.


def download_board(api, job_id, folder):
    folder.mkdir()
    for artifact in api.read(f"/jobs/{job_id}/artifacts")["items"]:
        if artifact["path"].startswith("tensorboard/"):
            content = api.get(f"/jobs/{job_id}/artifacts/{artifact['path']}").content
            (folder / artifact["path"].split("/")[1]).write_bytes(content)
    return EventAccumulator(str(folder), {"scalars": 0, "images": 0, "tensors": 0}).Reload()


def board_scalars(board):
    return {tag: [(e.step, e.value) for e in board.Scalars(tag)] for tag in board.Tags()["scalars"]}


def api_scalars(api, job_id):
    """In TensorBoard's 32 bits."""
    series = api.read(f"/jobs/{job_id}/metrics", max_points=0)["series"]
    return {
        name: list(zip(points["steps"], np.float32(points["values"]).tolist(), strict=True))
        for name, points in series.items()
    }

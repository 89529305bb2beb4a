from pytest import approx

from tests.support.daemons import Server
from tests.video_inpainting.films import box_mask, pictures, write_film, write_images


def test_the_second_stage_waits_for_the_first_and_outlives_it(scenes, tmp_path):
    request = {"dataset": str(scenes), "preset": "tiny"}
    with Server(tmp_path / "home", "--cpu-slots", "2") as server:
        api = server.api
        first = api.submit(
            trainer="flow_completion", config={"steps": 2}, resources={"worker": "away"}, **request
        )
        config = {"steps": 2, "flow_completion": first}
        second = api.submit(trainer="video_inpainting", config=config, **request)
        assert first in api.read(f"/jobs/{second}")["waiting_for"]
        api.act(first, "pause")
        api.act(first, "resume", resources={"worker": None})
        epe = approx(api.wait(first)["result"]["test/epe"], rel=1e-6)
        assert api.wait(second)["result"]["test/epe"] == epe
        api.call("DELETE", f"/jobs/{first}")
        assert api.wait(api.submit(kind="evaluate", weights=second))["result"]["test/epe"] == epe

        write_film(tmp_path / "in/clip.mp4", pictures(3))
        write_images(tmp_path / "in", [box_mask()], "mask.png")
        files = [("file", (file.name, file.read_bytes())) for file in (tmp_path / "in").iterdir()]
        assert "inpainted.mp4" in api.post("/predict", params={"weights": second}, files=files).text

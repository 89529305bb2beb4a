"""Everything that a job records, sent to its listener, its log and TensorBoard alike."""

import json
import logging
import time
from collections.abc import Mapping
from pathlib import Path

from trainers.engine.board import Board
from trainers.engine.clips import Clip
from trainers.engine.context import Context
from trainers.engine.trainer import Media, Scores
from trainers.protocol import BOARD_FILE, Artifact, Finished, Metrics

log = logging.getLogger(__name__)


def numbers(scores: Scores) -> dict[str, float]:
    return {name: value for name, value in scores.items() if not isinstance(value, str)}


def describe(values: Mapping[str, float | str]) -> str:
    return "  ".join(
        f"{name} {value:.5g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in values.items()
    )


class Journal:
    def __init__(self, context: Context, first_step: int) -> None:
        self._context, self._folder = context, context.task.folder
        file = context.enter_context((self._folder / BOARD_FILE).open("wb", buffering=0))
        self._board = Board(file)
        self._board.start(first_step)
        #: Files put here become artifacts if the job succeeds.
        self.outputs = self._folder / "outputs"
        self.outputs.mkdir()

    def metrics(self, step: int, values: dict[str, float]) -> None:
        self._board.scalars(step, values)
        self._context.send(Metrics(step, time.time(), values))

    def data_report(self) -> None:
        report = self._context.report
        if not report.sources:
            return
        for line in report.lines():
            log.info("data: %s", line)
        file = self._folder / "data_report.json"
        file.write_text(json.dumps(report.as_json(), indent=1))
        self._context.send(Artifact(file.name, file))

    def previews(self, step: int, previews: Mapping[str, Media]) -> None:
        for name, media in previews.items():
            suffix = {str: "txt", Clip: "mp4"}.get(type(media), "png")
            path = f"previews/{name}/{step:09d}.{suffix}"
            file = self._folder / path
            file.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(media, str):
                file.write_text(media, "utf-8")
                self._board.text(step, name, media)
            elif isinstance(media, Clip):
                media.write(file)
                self._board.image(step, name, media.gif(), *media.size)
            else:
                media.save(file, compress_level=1)
                self._board.image(step, name, file.read_bytes(), *media.size)
            self._context.send(Artifact(path, file, step))

    def finished(self, step: int, scores: Scores, earlier: Scores | None = None) -> Finished:
        """The last report, which makes scores and outputs visible together with success."""
        result = {**(earlier or {}), **scores}
        log.info("result: %s", describe(result))
        values = numbers(scores)
        board = self._folder / f"{BOARD_FILE}.result" if values else None
        if board:
            with board.open("wb") as file:
                Board(file).scalars(step, values)
        files = sorted(filter(Path.is_file, self.outputs.rglob("*")))
        return Finished(
            result,
            Metrics(step, time.time(), values) if values else None,
            [Artifact(file.relative_to(self.outputs).as_posix(), file) for file in files],
            board,
        )

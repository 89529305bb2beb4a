"""What a predict job is given: one video, and its masks."""

from dataclasses import dataclass
from pathlib import Path

from trainers.errors import DataError
from trainers.files import unwrap
from trainers.video_inpainting.listing import (
    Video,
    is_named_masks,
    refuse_twins,
    speaks_of_masks,
    walk,
)

NAMES_SHOWN = 4


@dataclass(frozen=True)
class Footage:
    video: Video
    masks: Video


def find_footage(dataset: Path) -> Footage:
    root = unwrap(dataset)
    films: list[Video] = []
    pictures: list[Video] = []
    masks: list[Video] = []
    for folder in walk(root):
        films += folder.video_files()
        unnamed, named = folder.sequences()
        pictures += unnamed
        masks += named
    # Beside a sequence of frames or a video, a lone image is a thumbnail, or else the mask.
    stills = [each for each in pictures if len(each.images) == 1]
    videos = films + [each for each in pictures if len(each.images) > 1]
    if len(films) > 1 and not masks:
        masks = [film for film in films if speaks_of_masks(str(film.path))]
        videos = [video for video in videos if video not in masks]
    elif len(films) == 1 and len(videos) > 1 and not masks and is_named_masks(films[0].path):
        masks, videos = films, videos[1:]
    if not masks and len(films) == 1:
        videos, masks = films, pictures
    elif not masks and videos:
        masks = stills
    footage = Footage(
        _only(videos or stills, "video", "give one video file or one folder of frames"),
        _only(masks, "mask", "give one mask.png, or a folder masks/ with one a frame"),
    )
    refuse_twins(footage.video)
    if footage.video.images and footage.masks.images:
        check_mask_count(footage.video, len(footage.video.images), footage.masks, None)
    return footage


def _only(found: list[Video], what: str, advice: str) -> Video:
    if len(found) == 1:
        return found[0]
    names = ", ".join(map(str, found[:NAMES_SHOWN]))
    held = f"{len(found)} {what}s ({names})" if found else f"no {what}"
    raise DataError(f"the folder holds {held}; {advice}")


def check_mask_count(video: Video, frames: int, masks: Video, count: int | None) -> None:
    """`count` is that of a video file's frames."""
    count = count or len(masks.images)
    if count not in (1, frames):
        span = f" ({masks.images[0]} to {masks.images[-1]})" if masks.images else ""
        raise DataError(
            f"{masks} has {count} masks{span}, but {video} has {frames} frames; "
            "give one mask for all frames, or one for each"
        )

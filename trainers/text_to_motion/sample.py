"""A puppet's motions with their captions, so that a first job needs no download."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from trainers.text_to_motion.features import joint_positions
from trainers.text_to_motion.skeletons import HUMANML3D

SCORED_SHARE = 0.1
HIP_HEIGHT, THIGH, SHIN, UPPER_ARM, FOREARM = 0.93, 0.40, 0.41, 0.27, 0.26


@dataclass(frozen=True)
class Action:
    #: In metres a second.
    speed: float = 0
    #: In radians a second, to the right.
    turning: float = 0
    #: The arms that rise: 1 is the left, -1 the right.
    raised: tuple[int, ...] = ()


ACTIONS = {
    "walk/VERB forward/ADV": Action(speed=1.1),
    "run/VERB forward/ADV": Action(speed=2.6),
    "walk/VERB backward/ADV": Action(speed=-0.8),
    "turn/VERB left/ADV": Action(speed=0.9, turning=-0.6),
    "turn/VERB right/ADV": Action(speed=0.9, turning=0.6),
    "raise/VERB the/DET left/ADJ hand/NOUN": Action(raised=(1,)),
    "raise/VERB the/DET right/ADJ hand/NOUN": Action(raised=(-1,)),
    "raise/VERB each/DET hand/NOUN": Action(raised=(1, -1)),
}
MANNERS = {"slowly/ADV": 0.7, "quickly/ADV": 1.3}
SUBJECTS = "a/DET person/NOUN", "someone/PRON"


def write_sample(folder: Path, samples: int) -> None:
    rng, ids = np.random.default_rng(0), [f"{number:06d}" for number in range(samples)]
    kinds = [(action, manner) for manner in MANNERS for action in ACTIONS]
    (folder / "new_joint_vecs").mkdir()
    (folder / "texts").mkdir()
    for number, id in enumerate(ids):
        action, manner = kinds[number % len(kinds)]
        motion = _perform(ACTIONS[action], MANNERS[manner] * rng.uniform(0.9, 1.1), rng)
        np.save(folder / f"new_joint_vecs/{id}.npy", motion)
        lines = [_line(f"{subject} {action} {manner}") for subject in SUBJECTS]
        (folder / f"texts/{id}.txt").write_text("".join(lines))
    scored = max(1, round(samples * SCORED_SHARE))
    splits = {"test": ids[:scored], "val": ids[scored : 2 * scored], "train": ids[2 * scored :]}
    for name, listed in splits.items():
        (folder / f"{name}.txt").write_text("".join(f"{id}\n" for id in listed))


def _line(tagged: str) -> str:
    words = [word.replace("/VERB", "s").partition("/")[0] for word in tagged.split()]
    return f"{' '.join(words)}.#{tagged}#0.0#0.0\n"


def _perform(action: Action, pace: float, rng: np.random.Generator) -> np.ndarray:
    frames, fps, columns = int(rng.integers(40, 81)), HUMANML3D.fps, HUMANML3D.columns
    seconds = np.arange(frames) / fps
    pose = _pose(action, pace * seconds + rng.uniform(0, 0.1))
    features = np.zeros((frames, HUMANML3D.features), np.float32)
    features[:, columns["turn"]] = action.turning * pace / fps / 2
    features[:, columns["step"]] = 0, action.speed * pace / fps
    features[:, columns["height"]] = pose[:, :1, 1]
    features[:, columns["positions"]] = pose[:, 1:].reshape(frames, -1)
    # The puppet's joints do not rotate; their offsets from the root stand in for that.
    features[:, columns["rotations"]] = np.tile((pose - pose[:, :1])[:, 1:].reshape(frames, -1), 2)
    joints = joint_positions(features)
    features[:, columns["velocities"]] = np.gradient(joints, axis=0).reshape(frames, -1)
    features[:, columns["contacts"]] = pose[:, [7, 10, 8, 11], 1] < (0.12, 0.06, 0.12, 0.06)
    return features


def _pose(action: Action, time: np.ndarray) -> np.ndarray:
    """(frames, joints, xyz) around the root, facing +z."""
    pose = np.zeros((len(time), HUMANML3D.joints, 3))
    pose[:, HUMANML3D.spine, 1] = HIP_HEIGHT + np.array([0, 0.12, 0.25, 0.35, 0.52, 0.66])
    stride, phase = 0.4 * np.cbrt(action.speed), 2 * np.pi * (0.7 + 0.25 * abs(action.speed)) * time
    for side, (leg, arm) in (1, HUMANML3D.left), (-1, HUMANML3D.right):
        swing = side * stride * np.sin(phase)
        bend = 2 * np.maximum(0, side * stride * np.cos(phase))
        _, hip, knee, ankle, toe = leg
        pose[:, hip] = 0.09 * side, HIP_HEIGHT - 0.06, 0
        pose[:, knee] = pose[:, hip] + _limb(THIGH, swing)
        pose[:, ankle] = pose[:, knee] + _limb(SHIN, swing - bend)
        pose[:, toe] = pose[:, ankle] + (0, -0.05, 0.13)

        lift = 0.1 + 2.6 * (side in action.raised) * np.sin(np.minimum(time, np.pi / 2))
        _, collar, shoulder, elbow, wrist = arm
        pose[:, collar] = 0.08 * side, HIP_HEIGHT + 0.44, 0
        pose[:, shoulder] = 0.18 * side, HIP_HEIGHT + 0.46, 0
        pose[:, elbow] = pose[:, shoulder] + _limb(UPPER_ARM, -swing, side * lift)
        pose[:, wrist] = pose[:, elbow] + _limb(FOREARM, abs(stride) - swing, side * lift)
    pose[..., 1] -= pose[..., 1].min(axis=1, keepdims=True)
    return pose


def _limb(length: float, forward: np.ndarray, outward: np.ndarray | float = 0) -> np.ndarray:
    """A hanging bone, swung by two angles."""
    x, y, z = np.sin(outward), -np.cos(outward) * np.cos(forward), np.cos(outward) * np.sin(forward)
    return np.stack(np.broadcast_arrays(length * x, length * y, length * z), axis=-1)

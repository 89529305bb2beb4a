import numpy as np

WHOLE = "a person walks.#a/DET person/NOUN walk/VERB#0.0#0.0"


def noise(frames=60, width=263, seed=0):
    return np.random.default_rng(seed).standard_normal((frames, width)).astype(np.float32)


def write_clips(folder, clips, **lists):
    """clips: by id, a motion and its text file's content. None leaves a file out."""
    for name in "new_joint_vecs", "texts":
        (folder / name).mkdir(parents=True, exist_ok=True)
    for id, (motion, text) in clips.items():
        if motion is not None:
            np.save(folder / f"new_joint_vecs/{id}.npy", motion)
        if text is not None:
            content = text.encode() if isinstance(text, str) else text
            (folder / f"texts/{id}.txt").write_bytes(content)
    for name, ids in lists.items():
        (folder / f"{name}.txt").write_text("\n".join(ids))
    return folder


def plain_clips(ids, width=263):
    return {id: (noise(width=width, seed=at), WHOLE) for at, id in enumerate(ids)}

"""The scores of Guo et al. (CVPR 2022) on embeddings, each (samples, width)."""

import numpy as np

GROUP_SIZE = 32
TOP = 3


def r_precision(texts: np.ndarray, motions: np.ndarray, group_size: int) -> np.ndarray:
    """The share of captions whose own motion is among the 1, 2 and 3 nearest of their group's."""
    places = []
    for start in range(0, len(texts) - group_size + 1, group_size):
        group = slice(start, start + group_size)
        distances = np.linalg.norm(texts[group, None] - motions[group], axis=-1)
        nearest = distances.argsort(axis=1, kind="stable")
        places.append((nearest == np.arange(group_size)[:, None]).argmax(axis=1))
    shares: np.ndarray = (np.concatenate(places)[:, None] <= np.arange(TOP)).mean(axis=0)
    return shares


def mean_distance(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.linalg.norm(a - b, axis=-1).mean())


def matching_scores(texts: np.ndarray, motions: np.ndarray) -> dict[str, float]:
    """R-precision and MM-Dist of pairs that are already shuffled."""
    shares = r_precision(texts, motions, min(GROUP_SIZE, len(texts)))
    scores = {f"r_precision_{top}": float(share) for top, share in enumerate(shares, 1)}
    return scores | {"mm_dist": mean_distance(texts, motions)}


def draw_pairs(samples: int, pairs: int, rng: np.random.Generator) -> np.ndarray:
    """(2, pairs): two lists, each drawn without replacement."""
    return np.stack([rng.choice(samples, pairs, replace=False) for _ in range(2)])


def pair_distance(motions: np.ndarray, pairs: np.ndarray) -> float:
    """Diversity; or, of (captions, repeats, width), MultiModality."""
    return mean_distance(motions[..., pairs[0], :], motions[..., pairs[1], :])


def confidence_interval(values: list[float]) -> float:
    """Half the width of the 95% interval of their mean, as papers give it."""
    return float(1.96 * np.std(values) / np.sqrt(len(values)))

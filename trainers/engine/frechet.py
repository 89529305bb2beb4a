"""The distance behind FID and its relatives."""

from typing import Any

import numpy as np


def frechet_distance(a: np.ndarray, b: np.ndarray) -> float:
    """Between Gaussians fitted to two sets of features, each (samples >= 2, width).

    With A and B the centred sets, tr √(Σa Σb) is the sum of the singular values of A Bᵀ. That
    needs no matrix root, which fails on few samples; the QR keeps the product small on many.
    """
    means = []
    factors: list[Any] = []
    for features in a, b:
        exact = np.asarray(features, np.float64)
        means.append(exact.mean(0))
        factors.append(np.linalg.qr((exact - means[-1]) / np.sqrt(len(exact) - 1), "r"))
    spread = sum(np.square(factor).sum() for factor in factors)
    shared = np.linalg.norm(factors[0] @ factors[1].T, "nuc")
    return max(0.0, float(np.square(means[0] - means[1]).sum() + spread - 2 * shared))

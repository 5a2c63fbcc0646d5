"""The small regressions that tests run on sums which a pass has gathered."""

import numpy as np

from fitline.covariance.meat import Meat
from fitline.data.batch import Array


def inverse_root(products: Array, floor: float) -> Array:
    """Orthonormal combinations of some columns, without those whose sum of squares is below `floor`."""
    values, vectors = np.linalg.eigh(products)
    return vectors[:, values > floor] / np.sqrt(values[values > floor])


def explained(products: Array, with_response: Array, floor: float) -> tuple[float, int]:
    """The sum of squares that some columns explain, and their rank."""
    effects = with_response @ inverse_root(products, floor)
    return float(effects @ effects), len(effects)


def project(gram: Meat, sums: Array) -> tuple[Array, int]:
    """The slopes and the rank of regressions on a whitened design, under other weights or on some rows.

    `sums` is responses x columns, and the slopes columns x responses.
    """
    width, present = len(gram.within), gram.diagonal > 0
    inverse = np.divide(1, gram.diagonal, out=np.zeros(len(present)), where=present)[:, None]
    inner, levels = sums[:, :width].T, sums[:, width:].T * inverse
    means = gram.cross * inverse
    root = inverse_root(gram.within - gram.cross.T @ means, 1e-13 * gram.within.diagonal().max(initial=0.0))
    slopes = root @ (root.T @ (inner - gram.cross.T @ levels))
    return np.vstack([slopes, levels - means @ slopes]), root.shape[1] + int(present.sum())

"""The matrices that turn the convolution of a short tile into a few independent products.

Convolving is multiplying polynomials: evaluate both factors at some points, multiply the values, interpolate. Small
real points (Winograd's choice) cost one product each, but more than eight of them ruin float32 accuracy. Points on
the unit circle (Fourier's choice) stay accurate in any number, but a conjugate pair costs three real products. Eight
real points and the rest on the circle give nearly the savings of the first at nearly the accuracy of the second.
"""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_REAL_POINTS = (0, 1, -1, 2 / 3, -2 / 3, 3 / 2, -3 / 2, math.inf)
SHORTEST_TILE = len(_REAL_POINTS)


@dataclass(frozen=True)
class Transform:
    """A linear map from frames to the factors of the products, applied to many columns at once.

    A conjugate pair of points has three factors that sum to zero. So the matrix leaves out each pair's third, and an
    addition supplies it. The factors are ordered: real points, every pair's first, every second, every third.
    """

    matrix: Tensor  # (tile, frames)

    @property
    def frames(self) -> int:
        return self.matrix.shape[1]

    def apply(self, frames: Tensor, out: Tensor) -> None:
        """Map (frames, columns) to `out`, which is (products, columns)."""
        torch.mm(self.matrix, frames, out=out[: len(self.matrix)])
        (first, second), third = self._pairs(out)
        torch.add(first, second, out=third).neg_()

    def apply_transposed(self, factors: Tensor, out: Tensor) -> None:
        """Map (products, columns) to `out`, which is (frames, columns). Overwrites `factors`."""
        first_and_second, third = self._pairs(factors)
        first_and_second.sub_(third)
        torch.mm(self.matrix.T, factors[: len(self.matrix)], out=out)

    def _pairs(self, factors: Tensor) -> tuple[Tensor, Tensor]:
        thirds = factors[len(self.matrix) :]
        return factors[SHORTEST_TILE : len(self.matrix)].view(2, *thirds.shape), thirds


class Transforms(NamedTuple):
    """A tile `x` convolved with a kernel `w` is `output^T(input(x) * weight(w))`."""

    input: Transform
    weight: Transform
    output: Transform


def num_products(tile: int) -> int:
    """How many multiplications convolve a tile, whose length is even and at least `SHORTEST_TILE`."""
    return SHORTEST_TILE + 3 * (tile - SHORTEST_TILE) // 2


@functools.lru_cache(maxsize=64)
def transforms(tile: int, kernel: int) -> Transforms:
    """The transforms that give `tile - kernel + 1` output frames from `tile` input frames."""
    num_pairs = (tile - SHORTEST_TILE) // 2
    # Evenly spread over the upper half circle, leaving room near 1 and -1, where the real points are.
    circle = np.exp(1j * np.pi * (np.arange(num_pairs) + 1.5) / (num_pairs + 2))

    powers = _powers(np.concatenate([circle, circle.conj()]), tile)
    interpolation = np.linalg.inv(powers).T[: SHORTEST_TILE + num_pairs]
    interpolation[SHORTEST_TILE:] *= 2 * 4 / 3  # 2 stands in for the conjugate point; for 4/3 see `_real_transform`
    return Transforms(
        input=_real_transform(interpolation),
        weight=_real_transform(_powers(circle, kernel)),
        output=_real_transform(_powers(circle, tile - kernel + 1)),
    )


def _powers(circle: NDArray[np.complex128], count: int) -> NDArray[np.complex128]:
    """The Vandermonde matrix of the real points and then these, each row scaled so that its largest entry is 1."""
    exponents = np.arange(count)
    real = [point**exponents if abs(point) <= 1 else (1 / point) ** exponents[::-1] for point in _REAL_POINTS]
    return np.vstack([*real, circle[:, None] ** exponents])


def _real_transform(matrix: NDArray[np.complexfloating]) -> Transform:
    """Turn each complex row into real factors.

    Summed over the three cube roots of unity r, Re(r a) Re(r b) Re(r c) is 3/4 Re(a b c). Unlike Gauss's three
    products, these treat a, b and c alike, so the same transforms are equally accurate for values and gradients.
    """
    rows = np.concatenate([matrix, np.exp(2j * np.pi / 3) * matrix[SHORTEST_TILE:]]).real
    rows[np.abs(rows) < 1e-12] = 0  # such entries add nothing, and could make subnormal numbers, which are slow
    return Transform(torch.from_numpy(rows.astype(np.float32)))

"""A plan says in which tiles to convolve, and the transforms turn a tile's convolution into a few independent products.

Convolving is multiplying polynomials: evaluate both factors at some points, multiply the values, interpolate. Small
real points (Winograd's choice) cost one product each, but more than eight of them ruin float32 accuracy. Points on the
unit circle (Fourier's choice) stay accurate in any number, but a conjugate pair costs three real products. Eight real
points and the rest on the circle give nearly the savings of the first at nearly the accuracy of the second.

The cost rule that picks a plan sees only shapes, so every run chooses alike.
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
    """A `Transform` is a linear map from frames to the factors of the products, applied to many columns at once.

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
    """Return how many multiplications convolve a tile, whose length is even and at least `SHORTEST_TILE`."""
    return SHORTEST_TILE + 3 * (tile - SHORTEST_TILE) // 2


@functools.lru_cache(maxsize=64)
def transforms(tile: int, kernel: int) -> Transforms:
    """Return the transforms that give `tile - kernel + 1` output frames from `tile` input frames."""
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
    """Return the Vandermonde matrix of the real points and then these, each row scaled to a largest entry of 1."""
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


# Costs are counted in multiply-adds of a large matrix product, of which an AVX2 core does about 40 a nanosecond.
_MOVE = 18  # an operand of a matrix product, read or written
_COPY = 10  # an element of a pointwise operation
_ROW = 600  # one channel of one tile, where channels come first and tiles are copied in such short runs
_STEP = 4e6  # Python and dispatch, for one chunk of tiles and one block of weights

# Sizes in elements. The two limits together bound the workspace.
_WEIGHT_LIMIT = 16 << 20  # a block of weights, before and after its transform
_CHUNK_TARGET = 4 << 20  # what a chunk of tiles should take, to stay in the last cache
_CHUNK_LIMIT = 24 << 20  # what it may take, to share the weights' transform among `_ENOUGH_TILES`
WORKSPACE_LIMIT = _WEIGHT_LIMIT + _CHUNK_LIMIT

_LONGEST_IN_PLACE = 8  # for longer kernels, torch's direct form tends to copy out every window of the input
_ENOUGH_TILES = 256
_WIDEST_BLOCK = 512  # channels
_LONGEST_TILE = 512  # frames
_HOPS = (0.5, 0.75, 1, 1.25, 1.5, 2, 2.5, 3, 4, 6)  # the outputs of a tile to try, in kernel lengths


class Shape(NamedTuple):
    """A `Shape` holds the sizes of a convolution with stride 1 and dilation 1."""

    batch: int
    frames: int  # of the output
    in_channels: int
    out_channels: int
    kernel: int


@dataclass(frozen=True)
class Plan:
    """A `Plan` says how to cut a convolution up: time into tiles, tiles into chunks, and channels into blocks."""

    shape: Shape
    tile: int  # input frames
    chunk_examples: int
    chunk_tiles: int  # of each example
    in_block: int
    out_block: int

    @property
    def hop(self) -> int:
        """Return the output frames of a tile, which is also the distance between tiles."""
        return self.tile - self.shape.kernel + 1

    @property
    def num_tiles(self) -> int:
        """Return the number of tiles in each example."""
        return math.ceil(self.shape.frames / self.hop)


def direct_cost(shape: Shape) -> float:
    """Return the cost of a forward pass by torch, which also copies each operand into a layout of its own."""
    batch, frames, in_channels, out_channels, kernel = shape
    weights = in_channels * out_channels * kernel
    moved = 2 * (batch * frames * (in_channels + out_channels) + weights)
    if kernel > _LONGEST_IN_PLACE:
        moved += batch * frames * in_channels * kernel
    return batch * frames * weights + _MOVE * moved


@functools.lru_cache(maxsize=4096)
def choose(shape: Shape, channels_last: bool, cost_to_beat: float) -> Plan | None:
    """Return the cheapest plan, if it costs less than the alternative."""
    best = None
    for tile in _tile_lengths(shape):
        plan = plan_for(shape, tile)
        if (cost := _cost(plan, channels_last)) < cost_to_beat:
            best, cost_to_beat = plan, cost
    return best


def plan_for(shape: Shape, tile: int) -> Plan:
    """Return the plan with the largest blocks and chunks that the workspace allows with this tile."""
    products = num_products(tile)
    in_block = _even_part(shape.in_channels, _WIDEST_BLOCK)
    per_out_channel = in_block * (shape.kernel + products)
    out_block = _even_part(shape.out_channels, min(_WIDEST_BLOCK, _WEIGHT_LIMIT // per_out_channel))

    per_tile = products * (2 * in_block + out_block) + 2 * tile * max(in_block, out_block)
    capacity = min(max(_CHUNK_TARGET // per_tile, _ENOUGH_TILES), _CHUNK_LIMIT // per_tile)
    chunk_tiles = _even_part(math.ceil(shape.frames / (tile - shape.kernel + 1)), capacity)
    return Plan(shape, tile, _even_part(shape.batch, capacity // chunk_tiles), chunk_tiles, in_block, out_block)


def _tile_lengths(shape: Shape) -> list[int]:
    lengths = set()
    for hop in _HOPS:
        # The shortest tile that needs no more of them wastes least past the end.
        tile = _even_part(shape.frames, math.ceil(hop * shape.kernel)) + shape.kernel - 1
        lengths.add(max(tile + tile % 2, SHORTEST_TILE))
    return sorted(tile for tile in lengths if tile <= _LONGEST_TILE)


def _cost(plan: Plan, channels_last: bool) -> float:
    """Return the cost of a forward pass. Each gradient costs about the same again, as it does in the direct form."""
    batch, _, in_channels, out_channels, kernel = plan.shape
    products = num_products(plan.tile)
    tiles = batch * plan.num_tiles
    chunks = math.ceil(batch / plan.chunk_examples) * math.ceil(plan.num_tiles / plan.chunk_tiles)
    in_blocks, out_blocks = math.ceil(in_channels / plan.in_block), math.ceil(out_channels / plan.out_block)

    def transform(frames: int) -> int:
        return plan.tile * frames + _MOVE * (plan.tile + frames) + _COPY * (products - plan.tile + 2 * frames)

    weights = chunks * in_channels * out_channels * (transform(kernel) + _MOVE * products)
    row = 0 if channels_last else _ROW
    inputs = tiles * in_channels * (row + transform(plan.tile) + _MOVE * products * out_blocks)
    outputs = tiles * out_channels * in_blocks * (row + transform(plan.hop) + _MOVE * products)
    mixing = products * tiles * in_channels * out_channels
    return weights + inputs + outputs + mixing + _STEP * (1 + chunks * in_blocks * out_blocks)


def _even_part(total: int, largest: int) -> int:
    """Return the size of a part, when `total` is cut into the fewest near-equal parts of at most `largest`."""
    return math.ceil(total / math.ceil(total / largest))

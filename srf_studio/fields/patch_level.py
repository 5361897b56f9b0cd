"""One resolution of patch synthesis: the estimate, its correspondence field, and the voting."""

import cv2
import numpy as np

from srf_studio.core.arrays import Array, Mask, Rect
from srf_studio.fields.patch_match import (
    CHANNEL_COUNT,
    COLOR_COUNT,
    PATCH_SIZE,
    accumulate_patch_votes,
    improve_matches,
)

_PATCH_KERNEL = np.ones((PATCH_SIZE, PATCH_SIZE), np.uint8)
_MAX_DENSE_PIXELS = 60_000
_DENSE_STRIDE, _SPARSE_STRIDE = 2, 4
_LOCAL_SEARCH_RADIUS = 2
_SEAM_SIGMA = 2.0


def find_source_patches(is_excluded: Mask) -> Mask:
    """Return True at each position whose patch is inside the image and has no excluded pixel."""
    overlaps = cv2.dilate(is_excluded.view(np.uint8), _PATCH_KERNEL, anchor=(0, 0), borderValue=[1])
    is_source: Mask = overlaps == 0
    return is_source


def blur_image(image: Array, sigma: float) -> Array:
    return cv2.GaussianBlur(image, (0, 0), sigma)


class PatchLevel:
    """`image` is (H, W, 4) as in `patch_match`, with the guide in `hole`; it is modified."""

    def __init__(self, image: Array, hole: Mask, is_source: Mask) -> None:
        self._image, self._is_source = image, is_source.ravel()
        self._means = np.empty_like(image)
        self._width = hole.shape[1]
        self.is_dense = np.count_nonzero(hole) <= _MAX_DENSE_PIXELS
        self._stride = _DENSE_STRIDE if self.is_dense else _SPARSE_STRIDE
        self._sources = np.flatnonzero(is_source)
        left, top, width, height = cv2.boundingRect(hole.view(np.uint8))
        self.region = (
            Rect(top, left, top + height, left + width)
            .expand_by(PATCH_SIZE)
            .align_to_grid(2)
            .intersect_with(Rect.from_shape(hole.shape))
        )
        """The rect that contains every target patch. `hole`, `guide` and estimates cover it."""
        self.hole = np.ascontiguousarray(hole[self.region.slices])
        self.guide = self.get_estimate()
        self.amplitude = image[*self.region.slices, COLOR_COUNT].copy()
        self._create_target_grid()
        self._matches = np.zeros_like(self._targets)
        self._costs = np.zeros(len(self._targets), np.float32)

    def get_estimate(self) -> Array:
        return cv2.cvtColor(self._image[self.region.slices], cv2.COLOR_RGBA2RGB)

    def set_estimate(self, estimate: Array) -> None:
        """Write `estimate` into the hole, and update the patch means."""
        pixels = self._image[self.region.slices]
        cv2.copyTo(cv2.merge([estimate, self.amplitude]), self.hole.view(np.uint8), pixels)
        cv2.blur(pixels, _PATCH_KERNEL.shape, self._means[self.region.slices], (0, 0))

    def initialize_matches(self, rng: np.random.Generator, coarser: "PatchLevel | None") -> None:
        """Upsample the estimate and correspondence field of `coarser`, or match at random."""
        cv2.blur(self._image, _PATCH_KERNEL.shape, self._means, (0, 0))
        self._matches[:] = self._sources[rng.integers(len(self._sources), size=len(self._targets))]
        if coarser is None:
            return
        self.set_estimate(self.guide + coarser.upsample_change(self.region, 1))
        inherited = self._targets + 2 * coarser.sample_offsets(self._targets, self._width)
        inherited = inherited.clip(0, len(self._is_source) - 1)
        is_valid = self._is_source[inherited]
        self._matches[is_valid] = inherited[is_valid]
        self._costs[~is_valid] = np.inf

    def upsample_change(self, region: Rect, octave_count: int) -> Array:
        """Return the estimate minus the guide, in `region` of the level `octave_count` finer."""
        change, scale = self.get_estimate() - self.guide, 2**octave_count
        for _ in range(octave_count):
            change = cv2.pyrUp(change)
        covered = Rect(*(scale * edge for edge in self.region))
        overlap = covered.intersect_with(region)
        result = np.zeros((*region.shape, COLOR_COUNT), np.float32)
        result[overlap.relative_to(region).slices] = change[overlap.relative_to(covered).slices]
        return result

    def sample_offsets(self, fine_targets: Array, width: int) -> Array:
        """Return the offsets of the targets concentric with the next finer level's `fine_targets`.

        Both are flat indices for rows of `width`.
        """
        grid_rows, grid_columns = (
            np.rint(((fine - PATCH_SIZE / 2) / 2 - start) / self._stride)
            .astype(int)
            .clip(0, length - 1)
            for fine, start, length in zip(
                np.divmod(fine_targets, width), self.region[:2], self._grid.shape, strict=True
            )
        )
        indices = self._grid[grid_rows, grid_columns]
        row_offsets, column_offsets = np.subtract(
            np.divmod(self._matches, self._width), np.divmod(self._targets, self._width)
        )
        offsets: Array = (row_offsets * width + column_offsets)[indices]
        return offsets

    def search_matches(self, rng: np.random.Generator, *, is_global: bool) -> float:
        """Improve the correspondence field, and return its mean squared distance per pixel."""
        improve_matches(
            self._image,
            self._means,
            self._is_source,
            self._sources if is_global else self._sources[:0],
            self._targets,
            self._neighbors,
            self._matches,
            self._costs,
            max(self._image.shape[:2]) // 2 if is_global else _LOCAL_SEARCH_RADIUS,
            int(rng.integers(2**31)),
        )
        return float(self._costs.mean()) / PATCH_SIZE**2

    def compute_votes(self, bias_fractions: tuple[float, ...], *, is_sharp: bool) -> Array:
        """Return the weighted mean of the matched patches, shifted to their targets' mean colors.

        The shift makes each vote a Jacobi step of Poisson blending. With `is_sharp`, the nearest
        patch dominates, which preserves the texture's contrast.
        """
        means = self._means.reshape(-1, CHANNEL_COUNT)
        biases = (means[self._targets] - means[self._matches]) * np.array(
            [*bias_fractions, 0], "f4"
        )
        typical_cost = np.median(np.minimum(self._costs, 1e30)) + 1e-3
        weights = (1 / (1 + self._costs / np.float32(typical_cost)) + 1e-6).astype(np.float32)
        sigma = 0.35 * self._stride if is_sharp else 2.5
        taps = np.exp(-np.square((np.arange(PATCH_SIZE) - (PATCH_SIZE - 1) / 2) / sigma) / 2)
        window = (np.outer(taps, taps) + 1e-6).astype(np.float32)
        sums = np.zeros((*self.region.shape, CHANNEL_COUNT), np.float32)
        accumulate_patch_votes(
            self._image,
            self._targets,
            self._matches,
            biases,
            weights,
            window,
            self.region.top,
            self.region.left,
            sums,
        )
        totals = np.maximum(sums[..., COLOR_COUNT], np.float32(1e-20))
        return cv2.divide(cv2.cvtColor(sums, cv2.COLOR_RGBA2RGB), cv2.merge([totals] * COLOR_COUNT))

    def remove_seam(self, votes: Array) -> Array:
        """Extrapolate the error of `votes` just outside the hole a few pixels into it."""
        hole = self.hole.view(np.uint8)
        rim = cv2.dilate(hole, np.ones((3, 3), np.uint8)) - hole
        error = cv2.subtract(self.get_estimate(), votes, np.zeros_like(votes), rim)
        weight = blur_image(rim.astype(np.float32), _SEAM_SIGMA) + np.float32(0.04)
        result: Array = votes + blur_image(error, _SEAM_SIGMA) / weight[..., None]
        return result

    def _create_target_grid(self) -> None:
        """Place a target at each grid position whose patch overlaps the hole."""
        rows, columns = (
            np.minimum(np.arange(0, last + self._stride, self._stride), last)
            for last in np.subtract(self.region.shape, PATCH_SIZE)
        )
        is_target = ~find_source_patches(self.hole)[np.ix_(rows, columns)]
        positions = (rows + self.region.top)[:, None] * self._width + columns + self.region.left
        self._targets = positions[is_target]
        # A cell without a target refers to the preceding target.
        self._grid = (np.cumsum(is_target).reshape(is_target.shape) - 1).clip(0)
        padded = np.pad(self._grid, 1, "edge")
        self._neighbors = np.array(
            [
                np.column_stack([padded[:-2, 1:-1][is_target], padded[1:-1, :-2][is_target]]),
                np.column_stack([padded[2:, 1:-1][is_target], padded[1:-1, 2:][is_target]]),
            ]
        )

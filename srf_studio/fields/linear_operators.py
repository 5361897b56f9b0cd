"""Linear degradation models. Each acts on the trailing axes of a float32 array."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Protocol

import cv2
import numpy as np

from srf_studio.core.arrays import Array


class LinearOperator(Protocol):
    """A matrix A, such that ⟨A x, y⟩ = ⟨x, Aᵀ y⟩."""

    def apply_forward(self, values: Array) -> Array:
        """Return A `values`."""
        ...

    def apply_adjoint(self, values: Array) -> Array:
        """Return Aᵀ `values`."""
        ...


class Convolution:
    """Periodic convolution of arrays of `shape`. The origin of `kernel` is at `size // 2`."""

    def __init__(self, kernel: Array, shape: Sequence[int]) -> None:
        self._shape, self._axes = tuple(shape), tuple(range(-kernel.ndim, 0))
        self._transfer = np.fft.rfftn(_wrap_kernel(kernel, shape))
        self._power = np.abs(self._transfer) ** 2

    def apply_forward(self, values: Array) -> Array:
        return self._apply_filter(values, self._transfer)

    def apply_adjoint(self, values: Array) -> Array:
        return self._apply_filter(values, self._transfer.conj())

    def solve_gram_system(self, values: Array, regularization: float) -> Array:
        """Return (A Aᵀ + `regularization` I)⁻¹ `values`."""
        return self._apply_filter(values, 1 / (self._power + np.float32(regularization)))

    def _apply_filter(self, values: Array, response: Array) -> Array:
        # With the default normalization, NumPy's forward transform runs in double precision.
        spectrum = np.fft.rfftn(values, axes=self._axes, norm="ortho")
        spectrum *= response
        return np.fft.irfftn(spectrum, self._shape, self._axes, norm="ortho")


class PlanarConvolution(Convolution):
    """A `Convolution` with a 2-D kernel, through OpenCV's faster transforms of packed spectra."""

    def __init__(self, kernel: Array, shape: Sequence[int]) -> None:
        super().__init__(kernel, shape)
        self._multiply = partial(cv2.mulSpectrums, b=cv2.dft(_wrap_kernel(kernel, shape)), flags=0)
        # Real and imaginary parts alternate along each row, and down the first and Nyquist columns.
        rows, columns = ((np.arange(size) + 1) // 2 for size in shape)
        self._packed_power = self._power.take(columns, axis=1)
        for column in (0,) if shape[1] % 2 else (0, -1):
            self._packed_power[:, column] = self._power[rows, column]

    def apply_forward(self, values: Array) -> Array:
        return _filter_spectra(values, partial(self._multiply, conjB=False))

    def apply_adjoint(self, values: Array) -> Array:
        return _filter_spectra(values, partial(self._multiply, conjB=True))

    def solve_gram_system(self, values: Array, regularization: float) -> Array:
        divisor = self._packed_power + np.float32(regularization)
        return _filter_spectra(values, lambda spectrum: np.divide(spectrum, divisor, spectrum))


def create_convolution(kernel: Array, shape: Sequence[int]) -> Convolution:
    return (PlanarConvolution if kernel.ndim == 2 else Convolution)(kernel, shape)


class Resampling:
    """Separable resampling by two banded matrices, each of shape (output size, input size)."""

    def __init__(self, row_matrix: Array, column_matrix: Array) -> None:
        self._matrices = row_matrix, column_matrix
        self._bands = [_extract_band(matrix) for matrix in self._matrices]

    @cached_property
    def _transpose(self) -> "Resampling":
        return Resampling(*(matrix.T for matrix in self._matrices))

    def apply_forward(self, values: Array) -> Array:
        # Not a matrix product, which would start BLAS threads inside the tile threads.
        for indices, weights in self._bands:
            values = np.einsum("...itj,it->...ij", values[..., indices, :], weights).mT
            values = np.ascontiguousarray(values)
        return values

    def apply_adjoint(self, values: Array) -> Array:
        return self._transpose.apply_forward(values)


def compute_cubic_matrix(positions: Array, size: int, width: float, slope: float) -> Array:
    """Return the matrix that samples a signal of `size` values at `positions`.

    The kernel is the cubic of Keys with parameter a = `slope`, stretched by `width`. Edge values
    are repeated.
    """
    radius = int(np.ceil(2 * width))
    indices = np.floor(positions).astype(int)[:, None] + np.arange(1 - radius, radius + 1)
    distance = np.minimum(np.abs(indices - positions[:, None]) / width, 2)
    weights = np.where(
        distance < 1,
        ((slope + 2) * distance - (slope + 3)) * distance**2 + 1,
        slope * (distance - 1) * (distance - 2) ** 2,
    )
    matrix = np.zeros((len(positions), size))
    rows = np.arange(len(positions))[:, None]
    np.add.at(matrix, (rows, indices.clip(0, size - 1)), weights / weights.sum(1, keepdims=True))
    return matrix


def _wrap_kernel(kernel: Array, shape: Sequence[int]) -> Array:
    """Return `kernel` in an array of `shape`, with its origin at index 0."""
    padded = np.zeros(shape, np.float32)
    padded[np.ix_(*(np.arange(size) - size // 2 for size in kernel.shape))] = kernel
    return padded


def _filter_spectra(values: Array, filter_spectrum: Callable[[Array], Array]) -> Array:
    flags = cv2.DFT_REAL_OUTPUT | cv2.DFT_SCALE
    planes = values.reshape(-1, *values.shape[-2:])
    filtered = np.empty(planes.shape, np.float32)
    for plane, target in zip(planes.astype(np.float32, copy=False), filtered, strict=True):
        cv2.idft(filter_spectrum(cv2.dft(plane)), target, flags)
    return filtered.reshape(values.shape)


def _extract_band(matrix: Array) -> tuple[Array, Array]:
    """Return the column indices and the values of the non-zero band of each row of `matrix`."""
    is_nonzero, size = matrix != 0, matrix.shape[1]
    starts, stops = is_nonzero.argmax(1), size - is_nonzero[:, ::-1].argmax(1)
    width = (stops - starts)[is_nonzero.any(1)].max(initial=1)
    indices = np.minimum(starts, size - width)[:, None] + np.arange(width)
    return indices, np.take_along_axis(matrix, indices, 1).astype(np.float32)

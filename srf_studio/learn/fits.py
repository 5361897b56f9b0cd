"""Comparison of potentials with their filter response histograms, for monitoring training."""

from collections.abc import Sequence

import numpy as np

from srf_studio.core.arrays import Array
from srf_studio.fields.potentials import ScaleMixture
from srf_studio.learn.training import PotentialFit

_BIN_COUNT = 101
_RANGE_IN_STANDARD_DEVIATIONS = 6


class ResponseHistograms:
    def __init__(self, names: Sequence[str], responses: Sequence[Array]) -> None:
        self._rows = []
        for name, values in zip(names, responses, strict=True):
            # Use an integer bin width: quantized 8-bit responses would otherwise alias.
            bin_width = max(
                round(2 * _RANGE_IN_STANDARD_DEVIATIONS * float(values.std()) / _BIN_COUNT), 1
            )
            counts, edges = np.histogram(
                values, _BIN_COUNT, (-bin_width * _BIN_COUNT / 2, bin_width * _BIN_COUNT / 2)
            )
            self._rows.append(
                (name, edges[:-1] + bin_width / 2, counts / (bin_width * values.size))
            )

    def compare_potentials(self, potentials: Sequence[ScaleMixture]) -> tuple[PotentialFit, ...]:
        return tuple(
            PotentialFit(name, centers, histogram, potential.compute_density(centers))
            for (name, centers, histogram), potential in zip(self._rows, potentials, strict=True)
        )

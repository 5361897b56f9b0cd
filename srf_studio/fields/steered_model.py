"""A trained model of Roth and Black 2007, and its file."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from srf_studio.analysis.tensor import Tensor
from srf_studio.core.arrays import Array
from srf_studio.fields.model_arrays import get_validated_array
from srf_studio.fields.model_file import ModelFile
from srf_studio.fields.potentials import PAPER_SCALES, ScaleMixture
from srf_studio.fields.steered import Cliques, create_fixed_cliques, create_steered_cliques

FILTER_NAMES = {
    "srf": ("Orthogonal", "Aligned"),
    "generative-srf": ("Orthogonal", "Aligned"),
    "pairwise": ("Neighbours",),
    "non-steerable": ("Derivatives",),
}
SIGMAS = np.array([2, 5, 10, 15, 20, 30, 50, 75])
"""The noise levels at which training chooses the weights."""


class Weighting(NamedTuple):
    """The prior's weight and smoothing for one noise level."""

    alpha: float
    blur: float = 0.0
    """The standard deviation of the Gaussian that smooths the potentials' peaks."""


def is_steered(kind: str) -> bool:
    return FILTER_NAMES[kind] == FILTER_NAMES["srf"]


def create_cliques(kind: str, shape: tuple[int, ...], tensor: Tensor | None) -> Cliques:
    """Create cliques steered by `tensor`, or fixed cliques if `tensor` is None."""
    if tensor is None:
        return create_fixed_cliques(shape, pairwise=kind == "pairwise")
    return create_steered_cliques(tensor)


@dataclass(frozen=True, eq=False)
class SteeredModel:
    kind: str
    potentials: tuple[ScaleMixture, ...]
    """One for each of `FILTER_NAMES[kind]`."""
    weightings: Array
    """For each of `SIGMAS`: α for conjugate gradients; α and `blur` for the heavy-ball method."""
    color_contrast: float
    """The ratio of the chroma channels' response magnitude to the luminance channel's."""

    @classmethod
    def from_file(cls, file: ModelFile) -> Self:
        shape = (len(FILTER_NAMES[file.kind]), len(PAPER_SCALES))
        variances = get_validated_array(file, "variances", shape, 1e-6, 1e8)
        weights = get_validated_array(file, "weights", shape, 1e-7, 1)
        return cls(
            file.kind,
            tuple(map(ScaleMixture, variances, weights)),
            get_validated_array(file, "weightings", (len(SIGMAS), 3), 1e-4, 1e3),
            float(get_validated_array(file, "colour_contrast", (), 1e-2, 1)),
        )

    def to_file(self, card: dict[str, str]) -> ModelFile:
        arrays = {
            "variances": np.array([potential.variances for potential in self.potentials]),
            "weights": np.array([potential.weights for potential in self.potentials]),
            "weightings": self.weightings,
            "colour_contrast": np.array(self.color_contrast),
        }
        return ModelFile(self.kind, card, arrays)

    def get_contrast(self, channel: int) -> float:
        """Return the response magnitude of opponent `channel` relative to the training data."""
        return self.color_contrast if channel else 1.0

    def widen_potentials(self, blur: float, contrast: float) -> list[ScaleMixture]:
        return [
            potential.widen_components(blur=blur, factor=contrast) for potential in self.potentials
        ]

    def interpolate_weighting(self, sigma: float, *, rounded: bool) -> Weighting:
        paper_alpha, alpha, blur = (
            float(np.exp(np.interp(np.log(sigma), np.log(SIGMAS), np.log(column))))
            for column in self.weightings.T
        )
        return Weighting(alpha, blur) if rounded else Weighting(paper_alpha)

"""A trained model of Gong et al. 2017, and its file. The generic MRF has a single cluster."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from srf_studio.analysis.scene import DESCRIPTOR_SIZE, VISUAL_WORD_COUNT
from srf_studio.core.arrays import Array
from srf_studio.fields.expert_kernels import FILTER_COUNT
from srf_studio.fields.gibbs import Experts
from srf_studio.fields.model_arrays import get_validated_array
from srf_studio.fields.model_file import ModelFile
from srf_studio.fields.potentials import compute_softmax

CLUSTER_COUNTS = {"sa-mrf": 4, "generic-mrf": 1}
VARIANCES = 500 / np.exp([-9, -7, *range(-5, 6), 7, 9])
MIN_WEIGHT = 1e-7


@dataclass(frozen=True, eq=False)
class SceneModel:
    vocabulary: Array
    """(words, 128)."""
    centres: Array
    """Each cluster's mean of the square roots of the word histograms, (K, words)."""
    bandwidths: Array
    """σ² of equation 4, (K,)."""
    filters: Array
    """(8, 3, 3), shared by the clusters."""
    weights: Array
    """(K, 8, scales)."""

    @classmethod
    def from_file(cls, file: ModelFile) -> Self:
        count = CLUSTER_COUNTS[file.kind]
        filters = get_validated_array(file, "filters", (FILTER_COUNT, 3, 3), -10, 10)
        return cls(
            get_validated_array(file, "vocabulary", (VISUAL_WORD_COUNT, DESCRIPTOR_SIZE), 0, 1),
            get_validated_array(file, "centres", (count, VISUAL_WORD_COUNT), 0, 1),
            get_validated_array(file, "bandwidths", (count,), 1e-12, 1e3),
            filters - filters.mean(axis=(1, 2), keepdims=True),
            get_validated_array(
                file, "weights", (count, FILTER_COUNT, len(VARIANCES)), MIN_WEIGHT / 2, 1
            ),
        )

    def to_file(self, kind: str, card: dict[str, str]) -> ModelFile:
        arrays = {part.name: getattr(self, part.name).astype(np.float32) for part in fields(self)}
        return ModelFile(kind, card, arrays)

    def compute_cluster_weights(self, word_histogram: Array) -> Array:
        """Return the kernel weights of equation 4 for `word_histogram`, normalized to sum to 1."""
        # Without the square root, the visual word for flat regions would dominate the distance.
        distances = ((np.sqrt(word_histogram) - self.centres) ** 2).sum(axis=1)
        return compute_softmax(-distances / (2 * self.bandwidths))

    def create_experts(
        self, cluster_weights: Array, contrast: float = 1.0, floor: float = 0.0
    ) -> Experts:
        """Evaluate equation 3 for a channel with `contrast` times the luminance channel's contrast.

        `floor` is added to the variance of every scale.
        """
        variances = (VARIANCES + floor) * contrast**2
        return Experts(self.filters, variances, np.tensordot(cluster_weights, self.weights, 1))

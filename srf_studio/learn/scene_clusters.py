"""The vocabulary and the scene clusters: lines 1 and 2 of Gong et al.'s Algorithm 1."""

from collections.abc import Generator, Sequence

import cv2
import numpy as np

from srf_studio.analysis.scene import VISUAL_WORD_COUNT
from srf_studio.core.arrays import Array
from srf_studio.learn.training import TrainingUpdate

_MAX_DESCRIPTOR_COUNT = 20_000
_KMEANS_ROUNDS = 8
# The paper compares a per-dimension variance with a 200-dimensional distance, which makes the blend
# weights one-hot. This factor widens the kernel.
_BANDWIDTH_FACTOR = 60
_MIN_VARIANCE = 1e-8


def learn_vocabulary(
    descriptors: Sequence[Array], rng: np.random.Generator
) -> Generator[TrainingUpdate, None, Array]:
    """Cluster `descriptors` by k-means, yielding progress after each round; return the centers."""
    count = np.clip(sum(map(len, descriptors)), 2 * VISUAL_WORD_COUNT, _MAX_DESCRIPTOR_COUNT)
    samples_per_image = int(count) // len(descriptors) + 1
    sample = np.concatenate([rng.choice(part, samples_per_image) for part in descriptors]).astype(
        np.float32
    )
    seeds = rng.choice(sample, VISUAL_WORD_COUNT, replace=False)
    matches = cv2.BFMatcher().match(sample, seeds)
    labels: Array = np.array([[match.trainIdx] for match in matches], np.int32)
    for completed_count in range(1, _KMEANS_ROUNDS + 1):
        criteria = (cv2.TERM_CRITERIA_MAX_ITER, 3, 0)
        _, labels, words = cv2.kmeans(
            sample, VISUAL_WORD_COUNT, labels, criteria, 1, cv2.KMEANS_USE_INITIAL_LABELS
        )
        yield TrainingUpdate(completed_count, _KMEANS_ROUNDS, "Learning the vocabulary")
    return np.clip(words, 0, 1)


def fit_scene_clusters(histograms: Array, count: int, seed: int) -> tuple[Array, Array]:
    """Fit `count` spherical Gaussians to `histograms`; return their centers and bandwidths."""
    cv2.setRNGSeed(seed % 2**31)
    mixture = cv2.ml.EM.create()
    mixture.setClustersNumber(count)
    mixture.setCovarianceMatrixType(cv2.ml.EM_COV_MAT_SPHERICAL)
    # OpenCV would read a single row as a list of scalar samples.
    mixture.trainEM(np.sqrt(histograms).repeat(2 if len(histograms) == 1 else 1, axis=0))
    centers = np.clip(mixture.getMeans(), 0, 1)
    variances = np.array([np.diag(covariance).mean() for covariance in mixture.getCovs()])
    # Sort by the largest word frequency (least textured first), so cluster indices are meaningful.
    order = np.argsort(-centers.max(axis=1))
    return centers[order], _BANDWIDTH_FACTOR * np.maximum(variances[order], _MIN_VARIANCE)

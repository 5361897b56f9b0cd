"""Training of the scene-aware and generic MRFs (Gong et al. 2017, Algorithm 1)."""

from collections.abc import Generator, Sequence
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from srf_studio.analysis.scene import compute_dense_sift, compute_word_histogram
from srf_studio.core.arrays import Array
from srf_studio.core.errors import InvalidInputError
from srf_studio.fields.model_file import load_model
from srf_studio.fields.scene_model import CLUSTER_COUNTS, SceneModel
from srf_studio.learn import experts
from srf_studio.learn.fits import ResponseHistograms
from srf_studio.learn.images import (
    describe_provenance,
    read_training_crop,
    sample_image_paths,
    sample_patches,
)
from srf_studio.learn.scene_clusters import fit_scene_clusters, learn_vocabulary
from srf_studio.learn.training import PotentialFit, TrainingGenerator, TrainingUpdate

DEFAULT_STEPS = 1500
_MAX_IMAGE_COUNT = 450
_PATCH_COUNT = 12_000
_FIT_REPORT_INTERVAL = 20
_HISTOGRAM_PATCH_COUNT = 24


def train_model(
    kind: str,
    directory: Path,
    output: Path,
    *,
    seed: int = 0,
    steps: int = DEFAULT_STEPS,
    start_from: Path | None = None,
) -> TrainingGenerator:
    parent_model = None if start_from is None else load_model(start_from, kind)
    model = None if parent_model is None else SceneModel.from_file(parent_model)
    rng = np.random.default_rng(seed)
    paths = sample_image_paths(directory, _MAX_IMAGE_COUNT, rng)
    if model is None and len(paths) < CLUSTER_COUNTS[kind]:
        raise InvalidInputError(
            f"Training {kind} needs at least {CLUSTER_COUNTS[kind]} images, 1 per cluster."
        )
    patches_per_image = min(_PATCH_COUNT // len(paths), 100)
    descriptors, patch_groups = [], []
    for completed_count, path in enumerate(paths, 1):
        luminance = read_training_crop(path, rng)[0]
        descriptors.append(compute_dense_sift(luminance).astype(np.float16))
        patch_groups.append(sample_patches(luminance, experts.PATCH_SIZE, patches_per_image, rng))
        yield TrainingUpdate(completed_count, len(paths), "Reading images")

    if model is None:
        model = yield from _create_initial_model(CLUSTER_COUNTS[kind], descriptors, rng, seed)
    blends = np.array(
        [
            model.compute_cluster_weights(compute_word_histogram(part, model.vocabulary))
            for part in descriptors
        ]
    )
    patches = np.concatenate(patch_groups)
    histogram_patches = rng.choice(patches, _HISTOGRAM_PATCH_COUNT)
    learner = experts.learn_experts(
        model, patches, blends.repeat(patches_per_image, axis=0), steps, rng
    )
    for completed_count, model in enumerate(learner, 1):
        fits = (
            _compute_potential_fits(model, blends.mean(axis=0), histogram_patches)
            if completed_count % _FIT_REPORT_INTERVAL == 1
            else ()
        )
        yield TrainingUpdate(completed_count, steps, "Contrastive divergence", fits=fits)

    card = describe_provenance(directory, len(paths)) | {
        "Recipe": f"{steps} steps of one-step contrastive divergence, "
        f"each on {experts.BATCH_SIZE} of "
        f"{len(patches)} patches of 50×50. Seed {seed}.",
        "Figures": "Images nearest each cluster: "
        + ", ".join(map(str, np.bincount(blends.argmax(axis=1), minlength=CLUSTER_COUNTS[kind])))
        + f". The largest blend weight is {blends.max(axis=1).mean():.2f} on average.",
        "Limits": "A prior on brightness. Its uncertainty holds for white Gaussian noise only.",
    }
    if parent_model is not None:
        for heading in ("Data", "Terms", "Recipe"):
            card[heading] += f" It started from a model with: {parent_model.card.get(heading, '')}"
    model.to_file(kind, card).save(output)


def _create_initial_model(
    cluster_count: int, descriptors: Sequence[Array], rng: np.random.Generator, seed: int
) -> Generator[TrainingUpdate, None, SceneModel]:
    vocabulary = yield from learn_vocabulary(descriptors, rng)
    histograms = np.array([compute_word_histogram(part, vocabulary) for part in descriptors])
    centers, bandwidths = fit_scene_clusters(histograms, cluster_count, seed)
    return SceneModel(
        vocabulary,
        centers,
        bandwidths,
        experts.create_initial_filters(),
        experts.create_initial_weights(cluster_count),
    )


def _compute_potential_fits(
    model: SceneModel, blend: Array, patches: Array
) -> tuple[PotentialFit, ...]:
    windows = sliding_window_view(patches, (3, 3), axis=(1, 2))
    responses = list(np.tensordot(model.filters, windows, ((1, 2), (3, 4))))
    names = [f"Filter {filter_number}" for filter_number in range(1, len(responses) + 1)]
    return ResponseHistograms(names, responses).compare_potentials(
        model.create_experts(blend).potentials
    )

"""Training of Roth and Black's (2007) models: potentials, then their weight per noise level.

The potentials are fitted to the marginals by EM, widened, and refined by `contrastive`. α and the
smoothing are then chosen for each solver at several noise levels, without the tensor update, and
interpolated between those. α is chosen for a fixed iteration count, so in strong noise it also acts
as early stopping.
"""

from collections.abc import Generator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from srf_studio.analysis.tensor import structure_tensor
from srf_studio.core.arrays import Array
from srf_studio.core.errors import InvalidInputError
from srf_studio.fields.potentials import EM_ITERATIONS, ScaleMixture
from srf_studio.fields.steered import compute_responses
from srf_studio.fields.steered_inference import DENOISING_RHO
from srf_studio.fields.steered_model import FILTER_NAMES, SteeredModel, create_cliques, is_steered
from srf_studio.learn import contrastive
from srf_studio.learn.fits import ResponseHistograms
from srf_studio.learn.images import (
    describe_provenance,
    read_training_crop,
    sample_crop,
    sample_image_paths,
)
from srf_studio.learn.training import TrainingGenerator, TrainingUpdate
from srf_studio.learn.weighting import compute_mean_psnr, optimize_weightings

_IMAGES_PER_SPLIT = 25
"""Images per split. The splits fit the potentials (as in the paper), tune α, and validate."""
_CROP_SIZE = 128
_FIT_REPORT_INTERVAL = 10
# Several cliques constrain each pixel, so a good potential is much wider than its marginal, which
# the mixture weights alone cannot achieve. These factors scored best on the training images.
_WIDENING_FACTORS = (4.0, 2.5)
_MIN_STANDARD_DEVIATION = 0.05
_DEFAULT_COLOR_CONTRAST = 0.2

Potentials = tuple[ScaleMixture, ...]


def train_model(
    kind: str,
    directory: Path,
    output: Path,
    *,
    seed: int = 0,
    learning: str = "cd",
    steps: int | None = None,
) -> TrainingGenerator:
    use_contrastive_divergence = learning == "cd" and is_steered(kind)
    if steps is not None and not use_contrastive_divergence:
        raise InvalidInputError("steps applies only to contrastive divergence, not to EM.")
    rng = np.random.default_rng(seed)
    paths = sample_image_paths(directory, 3 * _IMAGES_PER_SPLIT, rng)
    images = []
    for completed_count, path in enumerate(paths, 1):
        images.append(read_training_crop(path, rng))
        yield TrainingUpdate(completed_count, len(paths), "Reading images")
    # With fewer than three images, the empty splits reuse all images.
    training_images, tuning_images, validation_images = (images[i::3] or images for i in range(3))
    tuning_images, validation_images = (
        [sample_crop(p[0], _CROP_SIZE, rng) for p in g] for g in (tuning_images, validation_images)
    )

    samples = np.concatenate(
        [_compute_responses(kind, image[:1]) for image in training_images], axis=1
    )
    if samples.std(axis=1).min() < _MIN_STANDARD_DEVIATION:
        raise InvalidInputError(f"The images in {directory} have too little contrast for training.")
    histograms = ResponseHistograms(FILTER_NAMES[kind], list(samples))
    potentials = yield from _fit_marginals(samples, histograms)
    recipe = "Four-scale mixtures fitted to the filters' responses by EM"
    if use_contrastive_divergence:
        steps = steps or contrastive.ITERATIONS
        luminance = [image[0] for image in training_images]
        patches = contrastive.Patches.from_images(luminance, rng, noisy=kind == "srf")
        initial_potentials = [
            p.widen_components(factor=f) for p, f in zip(potentials, _WIDENING_FACTORS, strict=True)
        ]
        learner = contrastive.run_contrastive_divergence(patches, initial_potentials, rng)
        for completed_count, potentials in enumerate(islice(learner, steps), 1):
            fits = (
                histograms.compare_potentials(potentials)
                if completed_count % _FIT_REPORT_INTERVAL == 1
                else ()
            )
            yield TrainingUpdate(completed_count, steps, "Contrastive divergence", fits=fits)
        recipe += f", then learned by {steps} iterations of contrastive divergence"

    model = SteeredModel(kind, potentials, np.empty(0), _measure_color_contrast(training_images))
    model = replace(model, weightings=(yield from optimize_weightings(model, tuning_images)))
    card = {
        **describe_provenance(directory, len(paths)),
        "Recipe": f"{recipe}; α chosen by PSNR for σ from 2 to 75. Seed {seed}.",
        "Figures": _describe_scores(model, validation_images, is_validation=len(images) > 2),
        "Limits": "Learned on brightness with white Gaussian noise. It smooths fine texture.",
    }
    model.to_file(card).save(output)


def _compute_responses(kind: str, channels: Array) -> Array:
    """Return the filter responses of (1, H, W) `channels`, with shape (filters, N)."""
    tensor = structure_tensor(channels, DENOISING_RHO) if is_steered(kind) else None
    cliques = create_cliques(kind, channels.shape[1:], tensor)
    # Neighboring responses are highly correlated, so subsample them by 5.
    filter_responses = compute_responses(cliques, channels[0])[:, ::5]
    # In unsteered models, horizontal and vertical derivatives share one potential.
    return {"pairwise": filter_responses[:1], "non-steerable": filter_responses.reshape(1, -1)}.get(
        kind, filter_responses
    )


def _fit_marginals(
    samples: Array, histograms: ResponseHistograms
) -> Generator[TrainingUpdate, None, Potentials]:
    fits = zip(*map(ScaleMixture.iterate_em, samples), strict=True)
    for completed_count, potentials in enumerate(fits, 1):
        potential_fits = histograms.compare_potentials(potentials)
        yield TrainingUpdate(
            completed_count, EM_ITERATIONS, "Fitting the marginals by EM", fits=potential_fits
        )
    return potentials


def _measure_color_contrast(images: Sequence[Array]) -> float:
    deviations = [np.diff(image).std(axis=(1, 2)) for image in images if len(image) == 3]
    if not deviations:
        return _DEFAULT_COLOR_CONTRAST
    luminance, *chrominance = np.mean(deviations, axis=0)
    return float(np.clip(np.mean(chrominance) / luminance, _DEFAULT_COLOR_CONTRAST, 1))


def _describe_scores(model: SteeredModel, images: Sequence[Array], *, is_validation: bool) -> str:
    sigma = contrastive.TRAINING_SIGMA
    fast, best = (compute_mean_psnr(model, images, sigma, quality) for quality in ("fast", "best"))
    return (
        f"At σ = {sigma:g} on crops of {len(images)} "
        f"{'set-aside' if is_validation else 'training'} "
        f"images: {fast:.2f} dB by fixed steps, {best:.2f} dB by conjugate gradients."
    )

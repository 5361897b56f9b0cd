"""Evaluation of methods on synthetically degraded images.

Noise is added in floating point without clipping; masked pixels are set to zero. Each result is
clipped and scored over the whole image, and the scores are averaged over the images.
"""

import math
import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from srf_studio.analysis.metrics import compute_psnr, compute_ssim
from srf_studio.analysis.tables import escape_undecodable_bytes
from srf_studio.core.arrays import Array, Mask
from srf_studio.core.errors import InvalidInputError
from srf_studio.fields.steered_inference import (
    DENOISING_PHASES,
    INPAINTING_PHASES,
    count_total_iterations,
)
from srf_studio.files.levels import get_full_scale
from srf_studio.files.masks import check_size_matches, read_mask
from srf_studio.learn.images import list_image_paths, read_clean_pixels
from srf_studio.pipeline.api import denoise, inpaint


class EvaluationCase(NamedTuple):
    """An image degraded by noise of `sigma` or by `mask`. Images have shape (H, W, 1 or 3)."""

    image_name: str
    clean: Array
    degraded: Array
    sigma: float | None = None
    mask: Mask | None = None
    mask_name: str = ""


class Score(NamedTuple):
    method: str
    picture: str
    mask: str
    psnr: float
    ssim: float
    seconds: float


@dataclass(frozen=True)
class Candidate:
    """A method name with keyword options for `denoise` or `inpaint`."""

    method: str
    options: Mapping[str, Any] = field(default_factory=dict)

    def __call__(self, case: EvaluationCase) -> Array:
        if case.mask is None:
            return denoise(case.degraded, method=self.method, sigma=case.sigma, **self.options)
        return inpaint(case.degraded, case.mask, method=self.method, **self.options)


def build_table_1_candidates(*, inpainting: bool) -> dict[str, Candidate]:
    """Return the rows of Roth and Black's Table 1 (conjugate gradients), then the default SRF."""
    phases = (INPAINTING_PHASES if inpainting else DENOISING_PHASES)["best"]
    paper_options = {
        "quality": "best",
        "iterations": count_total_iterations(phases),
        "st_update": False,
    }
    rows = {
        "Pairwise MRF": Candidate("pairwise", paper_options),
        "Non-steerable MRF": Candidate("non-steerable", paper_options),
        "SRF": Candidate("srf", paper_options),
        "SRF with ST update": Candidate("srf", paper_options | {"st_update": True}),
    }
    if not inpainting:
        rows["Generative SRF"] = Candidate("generative-srf", paper_options)
    return rows | {"SRF, default settings": Candidate("srf")}


def generate_noisy_cases(
    paths: Sequence[Path], sigma: float, seed: int = 0
) -> Iterator[EvaluationCase]:
    """Yield one case per path. The noise depends only on `seed` and the file name."""
    if not 0 <= sigma < math.inf:
        raise InvalidInputError(f"sigma must be finite and non-negative; got {sigma}.")
    for path in paths:
        clean = read_clean_pixels(path)
        rng = np.random.default_rng([seed, zlib.crc32(bytes(Path(path.name)))])
        noisy = clean + sigma * rng.standard_normal(clean.shape, np.float32)
        yield EvaluationCase(path.name, clean, noisy, sigma)


def read_masks(mask_paths: Sequence[Path]) -> dict[str, Mask]:
    """Read the masks in the files and directories `mask_paths`, keyed by name."""
    paths = [
        path
        for mask_path in mask_paths
        for path in (list_image_paths(mask_path) if mask_path.is_dir() else [mask_path])
    ]
    has_unique_stems = len({path.stem for path in paths}) == len(paths)
    return {path.stem if has_unique_stems else str(path): read_mask(path) for path in paths}


def generate_masked_cases(
    paths: Sequence[Path], masks: Mapping[str, Mask]
) -> Iterator[EvaluationCase]:
    """Yield a case for each image and mask, transposing the mask if its shape requires it."""
    for path in paths:
        clean = read_clean_pixels(path)
        for name, original_mask in masks.items():
            mask = (
                original_mask if original_mask.shape == clean.shape[:2] else original_mask.T.copy()
            )
            if mask.shape != clean.shape[:2]:
                check_size_matches(
                    f"mask {name} for {path.name}", original_mask.shape, clean.shape[:2]
                )
            yield EvaluationCase(path.name, clean, clean * ~mask[..., None], None, mask, name)


def score_case(
    name: str, restore: Callable[[EvaluationCase], Array], case: EvaluationCase
) -> Score:
    start = time.perf_counter()
    result = restore(case)
    seconds = time.perf_counter() - start
    clean = case.clean
    peak = max(get_full_scale(clean.dtype), float(clean.max()))
    result = np.clip(result.reshape(clean.shape), min(clean.min(), 0), peak)
    quality = compute_psnr(result, clean, peak=peak), compute_ssim(result, clean, peak=peak)
    image_name, mask_name = map(escape_undecodable_bytes, (case.image_name, case.mask_name))
    return Score(name, image_name, mask_name, *quality, seconds)


class MethodSummary(NamedTuple):
    """The mean scores of one method."""

    method: str
    psnr: float
    ssim: float
    seconds: float
    gain: float
    """PSNR gain over the first method in dB, paired by image."""
    gain_error: float
    """Standard error of `gain` over the images; NaN for a single image."""
    psnr_by_mask: dict[str, float]


def summarize_scores(scores: Sequence[Score]) -> list[MethodSummary]:
    methods = list(dict.fromkeys(score.method for score in scores))
    masks = list(dict.fromkeys(score.mask for score in scores))
    # Shape: (methods, images, masks, metrics).
    table = np.array([[s[3:] for s in scores if s.method == method] for method in methods])
    table = table.reshape(len(methods), -1, len(masks), 3)
    rows = []
    for method, values in zip(methods, table, strict=True):
        with np.errstate(invalid="ignore"):  # A perfect result has an infinite PSNR.
            gains = (values - table[0])[..., 0].mean(axis=1)
            error = gains.std(ddof=1) / math.sqrt(len(gains)) if len(gains) > 1 else math.nan
        mean_psnr, mean_ssim, seconds = values.mean(axis=(0, 1)).tolist()
        by_mask = dict(zip(masks, values[..., 0].mean(axis=0).tolist(), strict=True))
        by_mask.pop("", None)
        gain = float(gains.mean())
        rows.append(
            MethodSummary(method, mean_psnr, mean_ssim, seconds, gain, float(error), by_mask)
        )
    return rows


def format_summary_table(rows: Sequence[MethodSummary]) -> str:
    """Format `rows` as a Markdown table with aligned columns."""
    masks = list(rows[0].psnr_by_mask) if len(rows[0].psnr_by_mask) > 1 else []
    lines = [["Method", *masks, "PSNR", "SSIM", "Seconds", "Gain over the first"]]
    for row in rows:
        gain = f"{row.gain:+.3f}" + (f" ± {row.gain_error:.3f}" if row.gain_error > 0 else "")
        by_mask = [f"{row.psnr_by_mask[mask]:.3f}" for mask in masks]
        means = f"{row.psnr:.3f}", f"{row.ssim:.4f}", f"{row.seconds:.3f}"
        lines.append([row.method, *by_mask, *means, "" if row is rows[0] else gain])
    columns = list(zip(*lines, strict=True))[: None if len(rows) > 1 else -1]
    widths = [max(map(len, column)) for column in columns]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)

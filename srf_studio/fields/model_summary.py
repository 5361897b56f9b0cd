"""A model's filters and potentials, for display."""

from typing import NamedTuple

import numpy as np

from srf_studio.analysis.steering import compute_steered_filters
from srf_studio.core.arrays import Array
from srf_studio.fields.model_file import ModelFile
from srf_studio.fields.potentials import ScaleMixture
from srf_studio.fields.scene_model import CLUSTER_COUNTS, SceneModel
from srf_studio.fields.steered_model import FILTER_NAMES, SteeredModel, is_steered

_DISPLAYED_ANGLES = (0, 30, 60)


class ModelSummary(NamedTuple):
    filters: dict[str, Array]
    potentials: dict[str, ScaleMixture]


def summarize_model(file: ModelFile) -> ModelSummary:
    """Return the filters and potentials; empty for a network. Raise `ModelError` if invalid."""
    if file.kind in CLUSTER_COUNTS:
        model = SceneModel.from_file(file)
        names = [f"Filter {number}" for number in range(1, len(model.filters) + 1)]
        uniform_blend = np.full(len(model.weights), 1 / len(model.weights))
        return ModelSummary(
            dict(zip(names, model.filters, strict=True)),
            dict(zip(names, model.create_experts(uniform_blend).potentials, strict=True)),
        )
    if file.kind in FILTER_NAMES:
        potentials = zip(
            FILTER_NAMES[file.kind], SteeredModel.from_file(file).potentials, strict=True
        )
        return ModelSummary(_build_derivative_filters(file.kind), dict(potentials))
    return ModelSummary({}, {})


def _build_derivative_filters(kind: str) -> dict[str, Array]:
    if is_steered(kind):
        rotations = {angle: np.exp(1j * np.radians(angle)) for angle in _DISPLAYED_ANGLES}
        return {
            f"{name} at {angle}°": compute_steered_filters(rotation.real, rotation.imag)[index]
            for index, name in enumerate(FILTER_NAMES[kind])
            for angle, rotation in rotations.items()
        }
    if kind == "pairwise":
        return {"Horizontal": np.array([[-1.0, 1.0]]), "Vertical": np.array([[-1.0], [1.0]])}
    long, short = compute_steered_filters(1.0, 0.0)
    return {"∂x 2×3": long, "∂y 2×3": short, "∂x 3×2": short.T, "∂y 3×2": long.T}

"""The registry of trainable models. Training is a generator: stop iterating to cancel it.

Trainer modules are imported on first use, so this module loads without NumPy or torch.
"""

import math
from collections.abc import Generator
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from srf_studio.core.errors import InvalidInputError
from srf_studio.files.atomic import check_writable
from srf_studio.files.errors import PathLike

if TYPE_CHECKING:
    from srf_studio.core.arrays import Array


class PotentialFit(NamedTuple):
    """A potential and the histogram of its filter's responses, both as densities."""

    name: str
    responses: "Array"
    histogram: "Array"
    potential: "Array"


@dataclass(frozen=True)
class TrainingUpdate:
    completed_count: int
    """Progress within `stage`, from 1 to `total_count`."""
    total_count: int
    stage: str
    """A short description of the current stage."""
    loss: float | None = None
    fits: tuple[PotentialFit, ...] = ()
    """Reported periodically while potentials are being learned; otherwise empty."""


TrainingGenerator = Generator[TrainingUpdate, None, None]


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """Training options. `None` selects the default of the model kind."""

    seed: int = 0
    steps: int | None = None
    minutes: float | None = None
    """The training time limit."""
    start_from: Path | None = None
    """A model file to initialize from."""
    rate: float | None = None
    """The initial learning rate, as a fraction of the full rate."""
    pairs: Path | None = None
    """A directory of noisy and clean image pairs."""
    quality: Literal["fast", "best"] | None = None
    """Selects the small ("fast") or the large ("best") network."""
    domain: Literal["all", "photo", "gray", "measurement"] | None = None
    """The kinds of scene and noise that a denoiser is trained on."""
    teacher: Path | None = None
    """A model file whose results the network learns to reproduce."""
    learning: Literal["em", "cd"] | None = None
    """Fit the marginals by EM, or learn by contrastive divergence."""

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise InvalidInputError(f"seed must be 0 or more, not {self.seed}.")
        for name in ("steps", "minutes", "rate"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise InvalidInputError(f"{name} must be above 0, not {value}.")


class ModelKind(NamedTuple):
    name: str
    label: str
    module: str
    """A module in `learn` with `train_model(kind, directory, output, *, seed, **options)`."""
    options: tuple[str, ...] = ()
    """The supported `TrainingOptions` fields other than `seed`."""

    @property
    def unavailable_reason(self) -> str | None:
        """The reason this installation cannot train the model, or None if it can."""
        is_network = self.module == _NETWORK_TRAINER_MODULE
        return _describe_missing_extra(f"Training {self.name}") if is_network else None


def get_adaptation_unavailable_reason() -> str | None:
    """Return why this installation cannot adapt a model, or None if it can."""
    return _describe_missing_extra("Adapting a model")


def _describe_missing_extra(subject: str) -> str | None:
    """Return a message on how to get the packages that `subject` needs; None if installed."""
    if find_spec("torch") and find_spec("onnx"):
        return None
    return (
        f"{subject} needs PyTorch: install srf-studio with its 'train' extra, by running "
        "pip install '.[train]' in its source directory."
    )


_NETWORK_TRAINER_MODULE = "networks.training"
_NETWORK_OPTIONS = ("steps", "minutes", "start_from", "rate")

KINDS = (
    ModelKind("srf", "Steerable Random Field", "steerable", ("learning", "steps")),
    ModelKind("generative-srf", "Generative SRF", "steerable", ("steps",)),
    ModelKind("pairwise", "Pairwise MRF", "steerable"),
    ModelKind("non-steerable", "Non-steerable MRF", "steerable"),
    ModelKind("sa-mrf", "Scene-aware MRF", "scene_aware", ("steps", "start_from")),
    ModelKind("generic-mrf", "Generic MRF", "scene_aware", ("steps", "start_from")),
    ModelKind(
        "adaptive",
        "Adaptive field for noise",
        _NETWORK_TRAINER_MODULE,
        (*_NETWORK_OPTIONS, "pairs", "quality", "domain", "teacher"),
    ),
    *(
        ModelKind(name, label, _NETWORK_TRAINER_MODULE, _NETWORK_OPTIONS)
        for name, label in {
            "adaptive-inpaint": "Adaptive field for holes",
            "wide-inpaint": "Wide-hole predictor",
            "defects": "Dust and scratch finder",
            "raw": "RAW demosaicing and denoising",
            "stack": "Cross-plane denoising",
            "detail": "Sharpening and upscaling",
            "blur": "Blur estimator",
        }.items()
    ),
)


def find_kind(name: str) -> ModelKind:
    kinds = {kind.name: kind for kind in KINDS}
    if name not in kinds:
        raise InvalidInputError(f"Unknown model kind {name!r}; choose from {', '.join(kinds)}.")
    return kinds[name]


def train_model(
    kind: str,
    directory: PathLike,
    output: PathLike,
    options: TrainingOptions | None = None,
) -> TrainingGenerator:
    """Train on the clean images in `directory`, yielding progress, then write `output`."""
    model_kind, options, output_path = find_kind(kind), options or TrainingOptions(), Path(output)
    explicit_options = {name: value for name, value in vars(options).items() if value is not None}
    if unsupported_options := explicit_options.keys() - {"seed", *model_kind.options}:
        raise InvalidInputError(
            f"Training {kind} has no {min(unsupported_options).replace('_', '-')} option."
        )
    if model_kind.unavailable_reason:
        raise InvalidInputError(model_kind.unavailable_reason)
    check_writable(output_path)
    trainer = import_module(f"{__package__}.{model_kind.module}")
    yield from trainer.train_model(kind, Path(directory), output_path, **explicit_options)

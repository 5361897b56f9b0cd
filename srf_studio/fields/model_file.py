"""Trained models on disk: a NumPy zip archive with a JSON header. Loading runs no code."""

import hashlib
import os
import zipfile
import zlib
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel

from srf_studio.core.arrays import Array
from srf_studio.files.atomic import write_atomically
from srf_studio.files.digests import get_file_version
from srf_studio.files.errors import translate_io_errors
from srf_studio.resources import get_resource_path

SUFFIX = ".srfmodel"
VERSION = 1
ADAPTATION_HEADING = "Adaptation"
PAIRS_DESCRIPTION = "noisy and clean pairs"

Content = Literal["color", "gray", "measurement"]
"""Which default denoising model an image gets. The last two denoise a single channel."""


class ModelError(OSError):
    """A model file that can't be used; the message names the file and the cause."""


class _Header(BaseModel):
    format: Literal["srf-studio model"]
    version: int
    kind: str = ""
    card: dict[str, str] = {}


@dataclass(frozen=True, eq=False)
class ModelFile:
    kind: str
    """The KIND argument of `srf-studio train`."""
    card: dict[str, str]
    """Plain text under the headings Data, Terms, Recipe, Figures and Limits."""
    arrays: dict[str, Array]

    @property
    def is_adapted(self) -> bool:
        """Whether the model has learned one particular noise, which may have a direction."""
        return ADAPTATION_HEADING in self.card

    @property
    def knows_user_noise(self) -> bool:
        """Whether the model was trained on a user's noisy images, with or without references."""
        return self.is_adapted or PAIRS_DESCRIPTION in self.card.get("Data", "")

    @cached_property
    def digest(self) -> str:
        """A hash of the arrays, which identifies a model that has no path."""
        content = b"".join(array.tobytes() for array in self.arrays.values())
        return hashlib.sha256(content).hexdigest()[:16]

    def __repr__(self) -> str:
        return f"<{self.kind} model {self.digest}>"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to `path` atomically, replacing an existing file."""
        header = _Header(format="srf-studio model", version=VERSION, kind=self.kind, card=self.card)
        text = np.frombuffer(header.model_dump_json().encode(), np.uint8)
        with write_atomically(path) as temporary, temporary.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, header=text, **self.arrays)


def get_bundled_model_path(kind: str, quality: str = "fast", content: Content = "color") -> Path:
    """Return the bundled model's path. Only the adaptive denoising model has variants."""
    variant = "-best" if quality == "best" else "" if content == "color" else f"-{content}"
    return get_resource_path("models", kind + (variant if kind == "adaptive" else "") + SUFFIX)


def load_model(
    path: str | os.PathLike[str] | ModelFile | None,
    kind: str | None = None,
    quality: str = "fast",
    content: Content = "color",
) -> ModelFile:
    """Load the model at `path`, or the bundled model if `path` is None.

    A model is returned as it is.
    Raise `ModelError` if `kind` is given and differs from the file's kind.
    """
    if isinstance(path, ModelFile):
        model, name = path, "The model"
    else:
        file = get_bundled_model_path(kind or "", quality, content) if path is None else Path(path)
        with translate_io_errors("read", file):
            model, name = _read_model_file(file, get_file_version(file)), file.name
    if kind not in (None, model.kind):
        raise ModelError(f"{name} is a model for {model.kind}, not for {kind}.")
    return model


@lru_cache(maxsize=16)
def _read_model_file(path: Path, _version: object) -> ModelFile:
    with path.open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                arrays = dict(archive)
            header = _Header.model_validate_json(arrays.pop("header").tobytes())
        except (
            OSError,
            ValueError,
            KeyError,
            AttributeError,
            EOFError,
            RuntimeError,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            raise ModelError(f"{path.name} is damaged, or is not an SRF Studio model.") from error
    if header.version > VERSION:
        raise ModelError(f"{path.name} was made by a newer SRF Studio; update to open it.")
    return ModelFile(header.kind, header.card, arrays)

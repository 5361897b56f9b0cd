"""An image's noise by luminance, channel and scale, and its file format."""

from functools import lru_cache
from pathlib import Path
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from srf_studio.analysis.quantiles import compute_quantiles
from srf_studio.core.arrays import Array
from srf_studio.files.atomic import write_atomically
from srf_studio.files.errors import PathLike, translate_io_errors
from srf_studio.files.versioned_model import VersionedModel

SCALES = (1, 2, 4, 8)
# The fraction of the variance of white noise at each scale.
_VARIANCE_FRACTIONS = np.array([3 / 4, 3 / 16, 3 / 64, 1 / 64])
_MAX_LEVEL_RATIO = 3.5
_MAX_WHITE_SCALE_RATIO = 1.35
_MAX_WHITE_LUMINANCE_RATIO = 2.0
_RATIO_EXPONENTS = np.array([0.5, 0.95, 0.95])  # Camera chroma noise is much coarser.

Level = Annotated[float, Field(ge=0)]
Table = tuple[tuple[Level, ...], ...]


class PlaneNoise(BaseModel):
    """The noise of a gray or an RGB plane.

    A level is the σ of the white noise that has the same energy at that scale, in that opponent
    channel. Tables have a row for each scale.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    quiet: Table
    """Levels in the smoothest tenth of the image."""
    typical: Table
    """Levels in the smoother half. Values far above `quiet` indicate texture."""
    knots: tuple[float, ...] = (0.0,)
    """Luminance values, ascending."""
    factors: tuple[Annotated[float, Field(gt=0)], ...] = (1.0,)
    """The level at each knot, as a multiple of `quiet`."""
    white: bool = False
    """True if the noise was specified as white Gaussian, or measured between strokes."""

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        widths = {len(row) for row in self.quiet + self.typical}
        if widths not in ({1}, {3}) or not len(self.quiet) == len(self.typical) == len(SCALES):
            raise ValueError(f"each table needs {len(SCALES)} rows of one or of three levels")
        if not 0 < len(self.knots) == len(self.factors) or sorted(self.knots) != list(self.knots):
            raise ValueError("knots must ascend, with one factor for each")
        return self

    @classmethod
    def create_gaussian(cls, sigma: float, channels: int) -> Self:
        """Create white Gaussian noise with standard deviation `sigma` per sample."""
        table = ((sigma / channels**0.5,) * channels,) * len(SCALES)
        return cls(quiet=table, typical=table, white=True)

    @property
    def channels(self) -> int:
        return len(self.quiet[0])

    @property
    def levels(self) -> Array:
        """The estimated noise levels, (scales, channels).

        At coarse scales even the smoothest blocks contain signal. The signal level keeps increasing
        with scale while the noise level saturates, so the ratio between scales is limited.
        """
        return np.array(_limit_level_ratios(self.quiet))

    @property
    def knot_luminances(self) -> Array:
        return np.array(self.knots)

    @property
    def knot_factors(self) -> Array:
        """The factor on `levels` at each knot."""
        return np.array(self.factors)

    @property
    def sigma(self) -> float:
        """The per-sample standard deviation at a typical luminance."""
        # Below the median, since texture biases it upward.
        return float(compute_quantiles(self.knot_sigmas, 0.4))

    @property
    def knot_sigmas(self) -> Array:
        """The per-sample standard deviation at each knot."""
        sigmas: Array = self.knot_factors * np.sqrt((_VARIANCE_FRACTIONS @ self.levels**2).sum())
        return sigmas

    @property
    def is_uncorrelated(self) -> bool:
        """Whether the noise is about as strong at the second scale as at the finest."""
        finest, second = self.levels[:2]
        return bool(np.all(second <= _MAX_WHITE_SCALE_RATIO * finest))

    @property
    def is_near_white(self) -> bool:
        """Whether the noise is about uniform over scale and luminance."""
        is_uniform = max(self.factors) <= _MAX_WHITE_LUMINANCE_RATIO * min(self.factors)
        return is_uniform and self.is_uncorrelated

    @property
    def luminance_sigma(self) -> float:
        """The standard deviation of the luminance where the knot factor is 1."""
        return float(np.sqrt(_VARIANCE_FRACTIONS @ self.levels[:, 0] ** 2))

    def rescale_intensity(self, gain: float, black: float = 0.0) -> Self:
        """Return the noise of `(pixels - black) * gain`."""
        knots = tuple((knot - black) * gain for knot in self.knots)
        return self.scale_levels(gain).model_copy(update={"knots": knots})

    def extract_luminance(self) -> Self:
        """Return the noise of the luminance alone, as that of a gray plane."""
        quiet, typical = (tuple(row[:1] for row in table) for table in (self.quiet, self.typical))
        return self.model_copy(update={"quiet": quiet, "typical": typical})

    def scale_levels(self, gain: float) -> Self:
        """Return a copy with the levels multiplied by `gain` and the knots unchanged."""
        quiet, typical = (
            convert_to_table(np.array(table) * gain) for table in (self.quiet, self.typical)
        )
        return self.model_copy(update={"quiet": quiet, "typical": typical})


class NoiseProfile(VersionedModel):
    """The noise of an image, in the image's units, as returned by `estimate_noise`.

    Attributes
    ----------
    channels : tuple of PlaneNoise
        One entry per independent channel. An RGB image has a single entry.
    dtype : str or None
        The dtype of the measured image. It lets `denoise` convert the profile to other bit depths.
    sigma : float
        The overall standard deviation.
    """

    KIND: ClassVar[str] = "noise profile"
    VERSION: ClassVar[int] = 2

    channels: tuple[PlaneNoise, ...] = Field(min_length=1)
    dtype: str | None = Field(default=None, pattern=r"^(u?int(8|16|32|64)|float(16|32|64|128))$")

    @property
    def sigma(self) -> float:
        """The overall standard deviation."""
        return float(np.sqrt(np.mean([channel.sigma**2 for channel in self.channels])))

    def save(self, path: PathLike) -> None:
        """Write the profile to a JSON file atomically.

        Parameters
        ----------
        path : str or os.PathLike
            The output file. An existing file is replaced.
        """
        with write_atomically(path) as temporary:
            temporary.write_bytes(self.to_bytes())

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a profile written by `save`.

        Parameters
        ----------
        path : str or os.PathLike
            The JSON file.

        Returns
        -------
        NoiseProfile
            The stored profile.

        Raises
        ------
        OSError
            If the file is unreadable, invalid or has a newer format version.
        """
        with translate_io_errors("read", path):
            return cls.from_bytes(Path(path).read_bytes())


@lru_cache(maxsize=16)
def _limit_level_ratios(table: Table) -> Table:
    levels = np.array(table)
    for row in range(2, len(SCALES)):
        ratio = np.clip(levels[row - 1] / (levels[row - 2] + 1e-300), 1, _MAX_LEVEL_RATIO)
        max_level = levels[row - 1] * ratio ** _RATIO_EXPONENTS[: len(ratio)] * 1.05
        levels[row] = np.minimum(levels[row], max_level)
    return convert_to_table(levels)


def convert_to_table(levels: Array) -> Table:
    return tuple(map(tuple, levels.tolist()))

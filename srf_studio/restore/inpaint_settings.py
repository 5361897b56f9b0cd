"""Inpainting settings."""

from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from srf_studio.core.arrays import Rect
from srf_studio.core.errors import InvalidInputError
from srf_studio.core.masks import MaskLayer
from srf_studio.core.parameters import Hints
from srf_studio.restore.field_settings import (
    ADVANCED,
    ST_UPDATE_DESCRIPTION,
    ST_UPDATE_TITLE,
    FieldSettings,
)
from srf_studio.restore.masks import convert_to_mask
from srf_studio.restore.methods import find_method

_MAX_COORDINATE = 1e6
_Coordinate = Annotated[float, Field(ge=-_MAX_COORDINATE, le=_MAX_COORDINATE)]
Polyline = Annotated[tuple[tuple[_Coordinate, _Coordinate], ...], Field(min_length=2)]
AnchorTransform = Annotated[
    tuple[float, float, float, float, float, float] | None,
    Hints(hidden=True),
    Field(
        description="The 2×3 matrix from the pipeline's source to the image on which the points"
        " were chosen, so that they follow a changed crop or rotation. None means the input."
    ),
]
CONSTRAINED_METHODS = ("auto", "patch")
NO_CONSTRAINTS: dict[str, Any] = {"source": None, "lines": (), "transform": None}
IMAGE_SPECIFIC = Hints(hidden=True, scope="image")


class InpaintSettings(FieldSettings):
    """The parameters of `inpaint`."""

    method: str = Field(default="auto", title="Method", description="The inpainting method.")
    st_update: Annotated[bool, ADVANCED] = Field(
        default=True, title=ST_UPDATE_TITLE, description=ST_UPDATE_DESCRIPTION
    )
    source: Annotated[MaskLayer | None, IMAGE_SPECIFIC] = Field(
        default=None,
        title="Source region",
        description="An (H, W) mask of the only pixels to copy texture from.",
    )
    lines: Annotated[tuple[Polyline, ...], IMAGE_SPECIFIC] = Field(
        default=(),
        title="Lines to continue",
        description="Polylines of (row, column) points along which edges continue through a hole.",
    )
    transform: AnchorTransform = None

    @property
    def has_constraints(self) -> bool:
        """Whether `source` or `lines` is given."""
        return self.source is not None or bool(self.lines)

    def with_method(self, method: str) -> Self:
        """Return these settings for `method`, without any constraints that it does not support."""
        if self.has_constraints and method not in CONSTRAINED_METHODS:
            return self.with_changes(**NO_CONSTRAINTS).with_method(method)
        return super().with_method(method)

    def crop_to_window(self, window: Rect) -> Self:
        """Return these settings with `source` and `lines` in the coordinates of `window`."""
        lines = tuple(
            tuple((row - window.top, column - window.left) for row, column in line)
            for line in self.lines
        )
        source = self.source and MaskLayer.from_array(self.source.to_array(window))
        return self.model_copy(update={"source": source, "lines": lines})

    @classmethod
    def _format_invalid_value(cls, name: str, value: object) -> str:
        if name == "lines":
            return (
                "lines must be a list of polylines, each of two or more (row, column) points,"
                f" not {value!r:.80}."
            )
        return super()._format_invalid_value(name, value)

    @field_validator("method")
    @classmethod
    def _check_method(cls, method: str) -> str:
        return find_method(method, "inpaint").name

    @field_validator("source", mode="before")
    @classmethod
    def _convert_source(cls, source: Any) -> object:
        if isinstance(source, MaskLayer | dict | None):
            return source
        return MaskLayer.from_array(convert_to_mask(source))

    @model_validator(mode="after")
    def _check_constraints(self) -> Self:
        if self.has_constraints and self.method not in CONSTRAINED_METHODS:
            raise InvalidInputError(
                f"source and lines need method 'auto' or 'patch', not {self.method!r}."
            )
        return self

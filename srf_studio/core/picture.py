"""The in-memory image type: pixels, axis labels, sample types and metadata."""

from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any, Literal, NamedTuple, Self, TypeVar

import numpy as np

from srf_studio.core.arrays import Array
from srf_studio.core.errors import InvalidInputError
from srf_studio.core.metadata import Metadata, SourceHeader, format_history_entry

Sample = Literal["grey", "red", "green", "blue", "ink", "alpha", "extra"]
Frame = tuple[int, ...]
"""An index into the axes before Y and X; `()` if the image is not a stack."""

RGB: tuple[Sample, ...] = ("red", "green", "blue")
CMYK: tuple[Sample, ...] = ("ink",) * 4
POSITION_AXIS = "P"
"""The first axis of a multi-position acquisition. Its frames are unrelated fields of view."""


class Plane(NamedTuple):
    """Samples that are restored together: a single sample, or red, green and blue."""

    frame: Frame
    samples: slice
    channel: int
    """Planes with the same channel index form a series and share a noise estimate."""


@dataclass(frozen=True, eq=False)
class Picture:
    """An image with axis labels and metadata.

    Parameters
    ----------
    pixels : numpy.ndarray
        Integer or float array with one dimension per character of `axes`. The EXIF orientation is
        already applied.
    axes : str
        Any stack axes (such as P for stage positions, T, Z and C), then "YX", then "S" if there is
        a sample axis.
    samples : tuple of str
        The type of each sample: "grey", "red", "green", "blue", "ink", "alpha" or "extra".
    metadata : Metadata, optional
        The metadata that `write` preserves. Empty by default.
    other_pages : tuple of Picture, optional
        Additional pages of a different size or type. A pipeline also restores those whose
        `metadata.is_independent` is set; the rest are saved unchanged.

    Raises
    ------
    InvalidInputError
        If the shape of `pixels` does not match `axes` and `samples`.
    """

    pixels: Array
    axes: str
    samples: tuple[Sample, ...]
    metadata: Metadata = field(default_factory=Metadata, repr=False)
    other_pages: tuple["Picture", ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        shape = self.pixels.shape
        count = shape[-1:] if self.axes.endswith("S") else (1,)
        if len(shape) != len(self.axes) or count != (len(self.samples),):
            raise InvalidInputError(
                f"pixels of shape {shape} do not match the axes {self.axes}"
                f" with the samples {', '.join(self.samples)}."
            )

    @classmethod
    def from_image(cls, image: "Self | Array") -> Self:
        """Return a Picture unchanged, or wrap an (H, W) or (H, W, C) array.

        Three channels are RGB, four are RGBA, and any other number are independent channels.
        """
        if isinstance(image, cls):
            return image
        # Converting a Pillow image would misread palette indices as gray, and CMYK as RGBA.
        if isinstance(image, str | PurePath) or getattr(image, "mode", "") in ("P", "PA", "CMYK"):
            raise InvalidInputError(
                "image must be a Picture or an array; use read(path) to open a file."
            )
        pixels = np.asarray(image)
        if pixels.dtype.kind not in "uif":
            raise InvalidInputError(f"image must contain integers or floats, not {pixels.dtype}.")
        if pixels.ndim not in (2, 3) or pixels.size == 0:
            raise InvalidInputError(
                f"image must have shape (H, W) or (H, W, C), not {pixels.shape}."
            )
        if pixels.ndim == 2:
            return cls(pixels, "YX", ("grey",))
        count = pixels.shape[2]
        samples_by_count: dict[int, tuple[Sample, ...]] = {3: RGB, 4: (*RGB, "alpha")}
        return cls(pixels, "YXS", samples_by_count.get(count, ("grey",) * count))

    @property
    def stack_shape(self) -> tuple[int, ...]:
        return self.pixels.shape[: self.axes.index("Y")]

    @property
    def size(self) -> tuple[int, int]:
        """(height, width) in pixels."""
        row_axis = self.axes.index("Y")
        return self.pixels.shape[row_axis], self.pixels.shape[row_axis + 1]

    def get_axis_size(self, axis: str) -> int:
        """Return the length of `axis`, or 1 if the image has no such axis."""
        return self.pixels.shape[self.axes.index(axis)] if axis in self.axes else 1

    def matches_header(self, header: SourceHeader) -> bool:
        """Return whether the coordinates in `header` still apply to the pixels."""
        return header.shape == self.pixels.shape and not self.metadata.is_cropped_or_rotated

    def with_pixels(self, pixels: Array) -> Self:
        """Return a Picture with new pixels and the same axes, samples and metadata.

        Parameters
        ----------
        pixels : numpy.ndarray
            The new pixels, which are not copied. The shape must match `axes` and `samples`.

        Returns
        -------
        Picture
        """
        return replace(self, pixels=pixels)

    def with_metadata(self, **changes: Any) -> Self:
        return replace(self, metadata=replace(self.metadata, **changes))

    def with_note(self, message: str) -> Self:
        return self.with_metadata(notes=(*self.metadata.notes, message))

    def with_history_entry(self, operation: str, settings: object) -> Self:
        """Append `operation` and its `settings` dataclass to the history saved in the XMP."""
        return self.with_metadata(
            history=(*self.metadata.history, format_history_entry(operation, settings))
        )

    def with_other_pages(self, pages: "list[Picture]") -> Self:
        picture = replace(self, other_pages=tuple(pages)) if pages else self
        image_count = sum(page.metadata.is_independent for page in pages)
        if image_count:
            picture = picture.with_note(
                f"It has {image_count} more image{'s' * (image_count > 1)}, to which the steps"
                " without a mask or a region also apply."
            )
        if page_count := len(pages) - image_count:
            picture = picture.with_note(
                f"It has {page_count} more page{'s' * (page_count > 1)} of another size or kind,"
                " which no step changes."
            )
        return picture

    def only(self, frame: Frame) -> Self:
        """Extract one frame of a stack.

        Parameters
        ----------
        frame : tuple of int
            One index for each axis before Y, such as (t, z, c).

        Returns
        -------
        Picture
            A view of that frame with the same metadata, without other pages or frame durations.
        """
        axes = self.axes[self.axes.index("Y") :]
        single_frame = replace(self, pixels=self.pixels[frame], axes=axes, other_pages=())
        acquisition, page_text = self.metadata.acquisition, self.metadata.page_text
        indices = dict(zip(self.axes, frame, strict=False))
        if acquisition:
            acquisition = acquisition.select_frame(
                *(
                    slice(indices[axis], indices[axis] + 1 or None)
                    if axis in indices
                    else slice(None)
                    for axis in ("C", POSITION_AXIS, "T")
                )
            )
        if frame and page_text:
            page_text = page_text[np.ravel_multi_index(frame, self.stack_shape, "wrap") :][:1]
        return single_frame.with_metadata(
            durations=(), acquisition=acquisition, page_text=page_text
        )

    def list_frames(self) -> list[Frame]:
        return list(np.ndindex(self.stack_shape))

    def get_frame(self, frame: Frame = ()) -> Array:
        """Return an (H, W, S) view of `frame`."""
        pixels: Array = self.pixels[frame]
        return pixels if self.axes.endswith("S") else pixels[..., None]

    def list_planes(self, frame: Frame = ()) -> list[Plane]:
        """Return the planes of `frame` to restore, which exclude alpha and extra samples."""
        if self.samples[:3] == RGB:
            groups = [slice(0, 3)]
        else:
            excluded_samples = ("alpha", "extra")
            groups = [
                slice(i, i + 1)
                for i, name in enumerate(self.samples)
                if name not in excluded_samples
            ]
        first_channel = frame[self.axes.index("C")] * len(groups) if "C" in self.axes else 0
        return [Plane(frame, group, first_channel + i) for i, group in enumerate(groups)]

    def get_plane(self, plane: Plane) -> Array:
        """Return an (H, W, 1) or (H, W, 3) view of `plane`."""
        return self.get_frame(plane.frame)[..., plane.samples]

    def get_alpha(self, frame: Frame = ()) -> Array | None:
        """Return an (H, W) view of the alpha of `frame`, or None if there is no alpha."""
        if "alpha" not in self.samples:
            return None
        return self.get_frame(frame)[..., self.samples.index("alpha")]


ImageLike = Picture | Array
ImageT = TypeVar("ImageT", Picture, Array)

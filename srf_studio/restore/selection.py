"""Mask tools for object removal: select an object, and extend a mask over its halo."""

import math
from itertools import compress

import cv2
import numpy as np

from srf_studio.core.arrays import Array, Mask, Rect
from srf_studio.core.errors import InvalidInputError
from srf_studio.core.masks import compute_nonzero_bounds
from srf_studio.core.picture import Frame, ImageLike, Picture
from srf_studio.restore.halo import MAX_HALO_PIXELS, find_halo
from srf_studio.restore.masks import validate_mask
from srf_studio.restore.plane_statistics import PlaneStatistics
from srf_studio.restore.tiles import read_window

_MAX_GRAB_CUT_PIXELS = 90_000
_GRAB_CUT_ITERATION_COUNT = 3
_MIN_GRAB_CUT_SAMPLES = 25
_MIN_OBJECT_FRACTION = 0.02
_MIN_PART_FRACTION = 0.05
_COLOR_BIN_COUNT = 32
_MIN_DENSITY_RATIO = 4
_GAP_FRACTION = 0.05


def select_object(
    image: ImageLike, outline: ImageLike | tuple[int, int, int, int], *, frame: Frame | None = None
) -> Mask:
    """Select the object inside a rough outline, by GrabCut (Rother et al. 2004).

    Parameters
    ----------
    image : Picture or ndarray
    outline : ndarray of shape (H, W), or (top, left, bottom, right)
        A filled loop or a box that encloses the object.
    frame : tuple of int, optional
        The frame of a stack; by default the first.

    Returns
    -------
    ndarray of bool, shape (H, W)
        The object with a margin for its rim, or all of `outline` if no object stands out in it.

    Raises
    ------
    InvalidInputError
        If `outline` is empty or differs from `image` in size.
    """
    picture = Picture.from_image(image)
    image_bounds = Rect.from_shape(picture.size)
    if isinstance(outline, tuple | list):
        selection = np.zeros(picture.size, bool)
        selection[Rect(*outline).intersect_with(image_bounds).slices] = True
    else:
        selection = validate_mask(outline, picture).copy()
    bounds = compute_nonzero_bounds(selection)
    if not bounds.size:
        raise InvalidInputError("outline must enclose at least one pixel of the image.")
    window = bounds.expand_by(8 + math.isqrt(bounds.size) // 4).intersect_with(image_bounds)
    channels = _read_channels(picture, frame, window)
    selection[window.slices] = _segment_object(channels, selection[window.slices])
    return selection


def extend_mask_over_halo(image: ImageLike, mask: ImageLike, *, frame: Frame | None = None) -> Mask:
    """Extend a tight mask over the blurred edge or glow that its object leaves outside it.

    Parameters
    ----------
    image : Picture or ndarray
    mask : ndarray of shape (H, W)
    frame : tuple of int, optional
        The frame of a stack; by default the first.

    Returns
    -------
    ndarray of bool, shape (H, W)
        `mask`, with each connected part that has a halo dilated by up to 16 pixels.

    Raises
    ------
    InvalidInputError
        If `mask` differs from `image` in size.
    """
    picture = Picture.from_image(image)
    extended = validate_mask(mask, picture).copy()
    if (bounds := compute_nonzero_bounds(extended)).size:
        window = bounds.expand_by(2 * MAX_HALO_PIXELS).intersect_with(Rect.from_shape(picture.size))
        channels = _read_channels(picture, frame, window)
        extended[window.slices] = find_halo(channels, extended[window.slices])
    return extended


def _read_channels(picture: Picture, frame: Frame | None, window: Rect) -> Array:
    """Return the opponent channels of every plane of `frame` in `window`, concatenated."""
    planes = picture.list_planes(picture.list_frames()[0] if frame is None else frame)
    return np.concatenate(
        [
            read_window(picture, plane, window, PlaneStatistics.from_plane(picture, plane)).channels
            for plane in planes[:3]
        ]
    )


def _estimate_color_density(colors: Array) -> Array:
    """Return the smoothed 3-D histogram of the (N, 3) uint8 `colors`."""
    density = np.histogramdd(colors, _COLOR_BIN_COUNT, [(0, 256)] * 3, density=True)[0]
    indices = np.arange(_COLOR_BIN_COUNT)
    weights = np.exp(-np.square(indices[:, None] - indices))
    for _ in range(3):
        density = np.tensordot(density, weights, (0, 0))
    return density


def _add_missed_parts(pixels: Array, is_inside: Mask, foreground: Array) -> Array:
    """Add the pixels near `foreground` whose colors are rare outside the outline, and close gaps.

    GrabCut drops small and pale parts, and each one that is left out spoils a fill.
    """
    bins = tuple(np.moveaxis(pixels // (256 // _COLOR_BIN_COUNT), 2, 0))
    inside_density, outside_density = (
        _estimate_color_density(pixels[part]) for part in (is_inside, ~is_inside)
    )
    is_rare = is_inside & (inside_density > _MIN_DENSITY_RATIO * outside_density)[bins]
    radius = max(round(_GAP_FRACTION * math.sqrt(is_inside.sum())), 1)
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)
    closed = cv2.morphologyEx(foreground | is_rare, cv2.MORPH_CLOSE, kernel)
    _, labels = cv2.connectedComponents(np.logical_and(closed, is_inside).view(np.uint8))
    return np.isin(labels, np.asarray(labels)[foreground > 0]).view(np.uint8)


def _segment_object(channels: Array, outline: Mask) -> Mask:
    reduction = max(1, math.sqrt(outline.size / _MAX_GRAB_CUT_PIXELS))
    size = [max(round(length / reduction), 1) for length in outline.shape[::-1]]
    *layers, coverage = (
        cv2.resize(layer, size, interpolation=cv2.INTER_AREA)
        for layer in (*channels[:3], outline.astype(np.float32))
    )
    is_inside = coverage > 0.5
    if min(is_inside.sum(), (~is_inside).sum()) < _MIN_GRAB_CUT_SAMPLES:
        return outline
    colors = np.zeros((*is_inside.shape, 3), np.float32)
    colors[..., : len(layers)] = np.dstack(layers)
    colors -= colors.min(axis=(0, 1))
    pixels = np.rint(colors * (255 / max(colors.max(), 1))).astype(np.uint8)
    labels = np.where(is_inside, cv2.GC_PR_FGD, cv2.GC_BGD).astype(np.uint8)
    cv2.setRNGSeed(0)  # The color models are initialized by k-means.
    cv2.grabCut(
        pixels,
        labels,
        (0, 0, 0, 0),
        np.zeros((1, 65)),
        np.zeros((1, 65)),
        _GRAB_CUT_ITERATION_COUNT,
        cv2.GC_INIT_WITH_MASK,
    )
    foreground = (labels == cv2.GC_PR_FGD).view(np.uint8)
    if foreground.sum() < _MIN_OBJECT_FRACTION * is_inside.sum():
        return outline
    foreground = _add_missed_parts(pixels, is_inside, foreground)
    # Fill the interior of the large parts, and drop the small ones.
    contours, _ = cv2.findContours(foreground, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    areas = np.array([cv2.contourArea(contour) for contour in contours])
    parts = list(compress(contours, areas >= _MIN_PART_FRACTION * areas.max()))
    filled = cv2.drawContours(np.zeros_like(foreground), parts, -1, [255], cv2.FILLED)
    is_background = cv2.resize(filled, outline.shape[::-1]) < 128
    distance = cv2.distanceTransform(is_background.view(np.uint8), cv2.DIST_L2, 3)
    return find_halo(channels, distance <= 1 + 1.5 * reduction)

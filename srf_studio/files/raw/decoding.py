"""Decoding of sensor data with LibRaw.

Bayer and X-Trans mosaics are left to the `raw` network. LibRaw demosaics other sensors, which are
then denoised like any image, as monochrome and linear DNG files are.
"""

import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import rawpy

from srf_studio.core.arrays import Array, Rect
from srf_studio.core.metadata import RawSource
from srf_studio.files.color_spaces import SRGB
from srf_studio.files.errors import UnusableFileError
from srf_studio.files.formats import check_pixel_count
from srf_studio.files.raw.dng_tags import DngTags
from srf_studio.files.raw.sensor import WHITE, SensorImage, repeat_pattern
from srf_studio.files.raw.white_balance import compute_gains

_MAX_PATTERN_PERIOD = 48  # A multiple of every period that LibRaw supports.
_COLOR_COUNTS_BY_PERIOD = {2: [1, 2, 1], 6: [8, 20, 8]}  # Bayer and X-Trans.
_MIN_MASKED_COLUMNS = 24


def load_sensor_image(source: RawSource) -> SensorImage:
    """Return the sensor data of `source`, which is decoded once."""
    if "sensor" not in source.cache:
        # In a forked process, LibRaw's OpenMP deadlocks on the thread that called fork.
        with ThreadPoolExecutor(1) as executor:
            source.cache["sensor"] = executor.submit(_decode_file, source.file_bytes).result()
    sensor: SensorImage = source.cache["sensor"]
    return sensor


def _decode_file(file_bytes: bytes) -> SensorImage:
    try:
        with rawpy.imread(io.BytesIO(file_bytes)) as raw:
            check_pixel_count(raw.sizes.raw_width * raw.sizes.raw_height)
            return _decode_sensor_image(raw, file_bytes)
    except rawpy.LibRawFileUnsupportedError as error:
        raise UnusableFileError(
            "it is damaged, or from a camera that LibRaw doesn't support"
        ) from error


def _decode_sensor_image(raw: rawpy.RawPy, file_bytes: bytes) -> SensorImage:
    tags, sizes = DngTags(file_bytes), raw.sizes
    visible_area = Rect(0, 0, sizes.height, sizes.width)
    area = tags.read_active_area() or visible_area.translate_by(sizes.top_margin, sizes.left_margin)
    is_phase_one = b"IIII" in file_bytes[:32]  # LibRaw calibrates these only while processing.
    channels = None if is_phase_one else _read_channel_pattern(raw, area)
    xyz_to_camera, gains = _read_color_calibration(raw, tags)
    if channels is None:
        samples, pattern = _demosaic_with_libraw(raw), None
        black_levels, white_level = np.zeros((1, 1)), WHITE
    else:
        samples, pattern = raw.raw_image[area.slices].copy(), _convert_to_colors(channels)
        declared_levels = tags.read_black_levels()
        if declared_levels is None:
            declared_levels = np.array(raw.black_level_per_channel, float)[channels]
        black_levels = _refine_black_levels(declared_levels, raw.raw_image, area)
        # Many sensors saturate below the format's maximum, which would turn highlights magenta.
        saturation_levels = [*(raw.camera_white_level_per_channel or ()), raw.white_level]
        white_level = min(level for level in saturation_levels if level > raw.white_level / 2)
        if white_level <= black_levels.max():
            raise UnusableFileError(f"its white level, {white_level}, is not above its black level")
    sensor = SensorImage(
        samples=samples,
        pattern=pattern,
        black_levels=black_levels.astype(np.float32),
        white_level=white_level,
        crop=Rect.from_shape(samples.shape),
        flip=sizes.flip,
        xyz_to_camera=xyz_to_camera,
        as_shot_gains=gains,
        is_monochrome=raw.num_colors == 1,
    )
    return tags.apply_to(sensor)


def _convert_to_colors(channels: Array) -> Array:
    """Merge LibRaw's second green channel, 3, into the first."""
    return np.where(channels == 3, 1, channels).astype(np.uint8)


def _read_channel_pattern(raw: rawpy.RawPy, area: Rect) -> Array | None:
    """Return one period of LibRaw's channel indices, or None unless Bayer or X-Trans."""
    sizes = raw.sizes
    # A Super CCD is rotated by 45°, so its area exceeds the stored array.
    is_rectilinear = area.bottom <= sizes.raw_height and area.right <= sizes.raw_width
    is_rgb_mosaic = raw.raw_type == rawpy.RawType.Flat and raw.color_desc.startswith(b"RGB")
    if not (is_rectilinear and is_rgb_mosaic and raw.num_colors == 3 and sizes.pixel_aspect == 1):
        return None
    # `raw_pattern` starts in the margin, where LibRaw's X-Trans lookup is out of range.
    period_rect = Rect(0, 0, _MAX_PATTERN_PERIOD, _MAX_PATTERN_PERIOD)
    channels = np.array(
        [
            raw.raw_color(sizes.top_margin + row, sizes.left_margin + column)
            for row, column in np.ndindex(period_rect.shape)
        ]
    ).reshape(period_rect.shape)
    channels = np.roll(
        channels, (sizes.top_margin - area.top, sizes.left_margin - area.left), (0, 1)
    )
    for period, color_counts in _COLOR_COUNTS_BY_PERIOD.items():
        pattern = channels[:period, :period]
        colors = _convert_to_colors(pattern)
        has_expected_colors = np.bincount(colors.ravel()).tolist() == color_counts
        if has_expected_colors and (repeat_pattern(pattern, period_rect) == channels).all():
            return pattern
    return None


def _read_color_calibration(raw: rawpy.RawPy, tags: DngTags) -> tuple[Array, Array]:
    """Return the XYZ-to-camera matrix and the as-shot gains. An unknown camera counts as sRGB."""
    xyz_to_srgb = np.linalg.inv(SRGB.compute_xyz_matrix())
    if raw.num_colors != 3:
        return xyz_to_srgb, np.ones(3)
    candidates = [tags.read_xyz_to_camera(), raw.rgb_xyz_matrix[:3].astype(float)]
    if np.linalg.matrix_rank(camera_to_srgb := raw.color_matrix[:, :3]) == 3:
        candidates.append(np.linalg.inv(camera_to_srgb) @ xyz_to_srgb)
    xyz_to_camera = next(
        (m for m in candidates if m is not None and np.linalg.matrix_rank(m) == 3), xyz_to_srgb
    )
    gains = np.array(raw.camera_whitebalance[:3])
    if not (np.isfinite(gains).all() and gains.min() > 0):
        return xyz_to_camera, compute_gains(xyz_to_camera @ SRGB.compute_xyz_matrix().sum(axis=1))
    return xyz_to_camera, gains / gains.min()


def _demosaic_with_libraw(raw: rawpy.RawPy) -> Array:
    """Return linear camera RGB; for a four-color sensor, white-balanced linear sRGB."""
    color_options = (
        {"use_camera_wb": True}
        if raw.num_colors == 4
        else {"user_wb": [1, 1, 1, 1], "output_color": rawpy.ColorSpace.raw}
    )
    # For a linear DNG, LibRaw does not lower the white level by the black level that it subtracts.
    is_linear = raw.raw_type == rawpy.RawType.Stack
    pixels: Array = raw.postprocess(
        user_sat=raw.white_level - min(raw.black_level_per_channel[:3]) if is_linear else None,
        gamma=(1, 1),
        output_bps=16,
        no_auto_bright=True,
        adjust_maximum_thr=0,
        user_flip=0,
        **color_options,
    )
    return pixels if pixels.shape[2] == 3 else pixels.repeat(3, axis=2)


def _refine_black_levels(declared_levels: Array, stored_samples: Array, area: Rect) -> Array:
    """Measure the black level in the masked columns left of `area`, if they are plausible.

    White balance turns an error of a few counts in the declared level into a shadow color cast.
    """
    if (
        area.left < _MIN_MASKED_COLUMNS
        or 2 % declared_levels.shape[0] + 2 % declared_levels.shape[1]
    ):
        return declared_levels
    quarter_width = area.left // 8 * 2
    rows = stored_samples[area.top : area.bottom]
    masked = rows[:, area.left - 3 * quarter_width : area.left - quarter_width].astype(np.float32)
    phases = [masked[row::2, column::2] for row, column in np.ndindex(2, 2)]
    measured_levels = np.reshape([phase.mean(dtype=float) for phase in phases], (2, 2))
    read_sigma = min(phase.std() for phase in phases)
    error = np.abs(measured_levels - declared_levels).max()
    edge_step = rows[:, area.left : area.left + quarter_width].mean() - measured_levels.mean()
    is_unclipped = declared_levels.min() > 3 * read_sigma
    is_masked = edge_step > 4 * error and error < read_sigma
    return measured_levels if is_unclipped and is_masked else declared_levels

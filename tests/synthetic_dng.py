"""Synthetic DNG files for tests."""

import struct

import numpy as np
import tifffile

BAYER = np.array([[0, 1], [1, 2]])
X_TRANS = np.array(
    [[*map(int, row)] for row in ("110112", "112110", "201021", "112110", "110112", "021201")]
)
BLACK_LEVEL, WHITE_LEVEL = 1000, 61000
NEUTRAL = np.array([0.5, 1, 0.625])
XYZ_TO_SRGB = np.array(
    [[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.2040, 1.0570]]
)
SRGB_TO_CAMERA = NEUTRAL[:, None] * [[0.63, 0.32, 0.05], [0.09, 0.70, 0.21], [0.03, 0.23, 0.74]]


def encode_srgb(linear):
    """Return the 16-bit sRGB levels of `linear`, as floats."""
    linear = np.clip(linear, 0, 1)
    return 65535 * np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def create_scene(height=48, width=72):
    """Return a smooth scene in linear sRGB."""
    rows, columns = np.mgrid[:height, :width] / 80
    return np.dstack([0.1 + 0.2 * columns, 0.1 + 0.2 * rows, 0.3 - 0.1 * rows])


def simulate_samples(scene, pattern=BAYER, shot_gain=0):
    """Return the sensor's counts for a linear sRGB `scene`; a `pattern` of None gives RGB."""
    signal = scene @ SRGB_TO_CAMERA.T
    if pattern is not None:
        rows, columns = np.indices(scene.shape[:2])
        signal = signal[rows, columns, pattern[rows % len(pattern), columns % len(pattern)]]
    if shot_gain:
        generator = np.random.default_rng(0)
        electrons = generator.poisson(signal / shot_gain) + generator.normal(0, 2, signal.shape)
        signal = electrons * shot_gain
    return np.rint(BLACK_LEVEL + signal * (WHITE_LEVEL - BLACK_LEVEL)).clip(0, WHITE_LEVEL)


def create_rational_tag(code, values, tag_type="2i"):
    terms = [term for value in np.ravel(values) for term in (round(value * 10**5), 10**5)]
    return code, tag_type, len(terms) // 2, terms


def create_opcode_tag(code, *opcodes):
    """Return an opcode list of mandatory (identifier, parameter bytes) `opcodes`."""
    data = struct.pack(">I", len(opcodes))
    for identifier, parameters in opcodes:
        data += struct.pack(">4I", identifier, 0x01030000, 0, len(parameters)) + parameters
    return code, 7, len(data), data


def write_dng(path, samples, pattern=BAYER, extra_tags=(), byteorder="<"):
    tags = [
        (271, "s", 0, "Test"),
        (272, "s", 0, "Camera"),
        (50706, "B", 4, (1, 4, 0, 0)),
        (50714, "I", 1, BLACK_LEVEL),
        (50717, "I", 1, WHITE_LEVEL),
        create_rational_tag(50721, SRGB_TO_CAMERA @ XYZ_TO_SRGB),
        create_rational_tag(50728, NEUTRAL, "2I"),
        (50778, "H", 1, 21),
    ]
    options = {"photometric": "cfa"}
    if pattern is None:
        options = {"photometric": "linear_raw", "planarconfig": "contig", "extrasamples": ()}
        tags += [(50714, "I", 3, (BLACK_LEVEL,) * 3), (50717, "I", 3, (WHITE_LEVEL,) * 3)]
    else:
        tags += [
            (33421, "H", 2, pattern.shape),
            (33422, "B", pattern.size, pattern.ravel().tolist()),
        ]
    tags = list({tag[0]: tag for tag in (*tags, *extra_tags)}.values())
    tifffile.imwrite(
        path,
        samples.astype(np.uint16),
        byteorder=byteorder,
        metadata=None,
        extratags=tags,
        **options,
    )
    return path

"""TIFF, with its stacks and pages."""

from srf_studio.files.codecs.tiff_reading import decode_image
from srf_studio.files.codecs.tiff_writing import encode_image

__all__ = ["decode_image", "encode_image"]

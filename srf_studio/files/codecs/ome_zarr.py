"""OME-Zarr. Unlike the other codecs, its functions take a directory instead of a file.

Paths and links that lead out of the dataset are refused, and so are codecs that could run code.
Label images and tables are not copied.
"""

from srf_studio.files.codecs.zarr_reading import decode_directory
from srf_studio.files.codecs.zarr_writing import encode_directory

__all__ = ["decode_directory", "encode_directory"]

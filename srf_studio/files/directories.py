"""Listing the image files in a directory."""

from pathlib import Path

from srf_studio.files.errors import PathLike, translate_io_errors
from srf_studio.files.formats import EXTENSIONS, is_zarr_directory


def list_image_files(directory: PathLike, *, recursive: bool = False) -> list[Path]:
    """Return the image paths in `directory`, sorted by name, skipping hidden files."""
    with translate_io_errors("read", directory):
        entries = sorted(
            path for path in Path(directory).iterdir() if not path.name.startswith(".")
        )
    image_paths = []
    for path in entries:
        if is_zarr_directory(path) if path.is_dir() else path.suffix.lower() in EXTENSIONS:
            image_paths.append(path)
        elif recursive and path.is_dir() and not path.is_symlink():
            image_paths += list_image_files(path, recursive=True)
    return image_paths

"""Paths of the bundled models, samples and icons."""

from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parent


def get_resource_path(*parts: str) -> Path:
    """Return a path under `resources/`, which wheels and bundles install inside the package."""
    installed_directory = _PACKAGE_DIRECTORY / "_resources"
    return (
        installed_directory
        if installed_directory.is_dir()
        else _PACKAGE_DIRECTORY.parent / "resources"
    ).joinpath(*parts)

"""Bundle contents that PyInstaller does not provide: the icon and the desktop files."""

import shutil
import subprocess
from pathlib import Path

from srf_studio.document.project import SUFFIX
from srf_studio.files.formats import EXTENSIONS, FITS, HEIC
from srf_studio.resources import get_resource_path

PACKAGING_DIRECTORY = Path(__file__).parent
ICON = get_resource_path("icons", "srf-studio.svg")


def render_icon(directory: Path) -> Path:
    """Render the icon to a PNG in `directory`; PyInstaller converts it to the platform's format."""
    from PySide6.QtCore import QSize
    from PySide6.QtGui import QImageReader

    reader = QImageReader(str(ICON))
    reader.setScaledSize(QSize(512, 512))
    path = directory / "srf-studio.png"
    if not reader.read().save(str(path)):
        raise OSError(f"Can't render {ICON}.")
    return path


def add_desktop_files(bundle: Path) -> None:
    shutil.copytree(PACKAGING_DIRECTORY / "linux", bundle, dirs_exist_ok=True)
    shutil.copy(ICON, bundle)


def strip_symbols(directory: Path) -> None:
    """Strip only the large libraries: `strip` can corrupt libraries that a wheel has relinked."""
    patterns = ("libpython*", "python3*/lib-dynload/*.so", "llvmlite/*/*.so", "imagecodecs/*.so")
    files = [path for pattern in patterns for path in directory.glob(pattern)]
    subprocess.run(["strip", "--strip-unneeded", *files], check=True)


def get_mac_document_types() -> list[dict[str, object]]:
    kinds = {
        "Owner": ("SRF Studio project", [SUFFIX]),
        "Alternate": ("Image", sorted(EXTENSIONS.difference(HEIC.extensions, FITS.extensions))),
    }
    return [
        {
            "CFBundleTypeName": name,
            "CFBundleTypeRole": "Editor",
            "LSHandlerRank": rank,
            "CFBundleTypeExtensions": [extension[1:] for extension in extensions],
        }
        for rank, (name, extensions) in kinds.items()
    ]

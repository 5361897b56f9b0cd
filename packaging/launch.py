"""The bundle's entry point."""

import os
import sys
from pathlib import Path

if sys.platform == "win32":
    # Import ONNX Runtime before Qt; otherwise it loads Qt's older C++ runtime and fails.
    import srf_studio.fields.runtime  # noqa: F401

import platformdirs

from srf_studio import __version__
from srf_studio.cli import edit_file, main

# The bundle directory may be read-only or signed. Numba stamps its cache with the executable, so
# executables that shared a directory would invalidate each other's entries.
program_name = Path(sys.executable).stem
cache = platformdirs.user_cache_path("srf-studio", appauthor=False, version=__version__)
os.environ.setdefault("NUMBA_CACHE_DIR", str(cache / program_name))

if sys.stderr is None:  # A windowed Windows program has no console.
    sys.stdout = sys.stderr = open(os.devnull, "w", encoding="utf-8")  # noqa: PTH123, SIM115

sys.exit(edit_file() if program_name == "srf-studio-edit" else main())

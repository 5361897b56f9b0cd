# The standalone bundle: pyinstaller packaging/srf-studio.spec
import runpy
import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from PyInstaller.utils.hooks import collect_submodules, copy_metadata

HERE = Path(SPECPATH)
ROOT = HERE.parent
sys.path.insert(0, str(ROOT))

from srf_studio import __version__

extras = runpy.run_path(str(HERE / "extras.py"))
notices = runpy.run_path(str(HERE / "notices.py"))
icon = str(extras["render_icon"](Path(workpath)))

# Operations, methods, codecs and commands are imported by name, which PyInstaller can't detect.
modules = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in (ROOT / "srf_studio").rglob("*.py")
    if path.name != "__main__.py"
]
# These packages import their decoders by name too.
decoders = [
    name
    for package in ("imagecodecs", "nd2._readers", "numcodecs", "pydicom.pixels", "zarr.codecs")
    for name in collect_submodules(package, lambda name: ".tests" not in name)
]
# Libraries read their own version and entry points from their metadata at run time.
requirements = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
distributions = ["numcodecs", *(Requirement(requirement).name for requirement in requirements)]

analysis = Analysis(
    [str(HERE / "launch.py")],
    pathex=[str(ROOT)],
    hiddenimports=modules + decoders,
    hookspath=[str(HERE / "hooks")],
    datas=[
        (str(ROOT / "resources"), "srf_studio/_resources"),
        *(entry for name in distributions for entry in copy_metadata(name)),
    ],
    # Numba keys its cache by a kernel's source file, so that must exist.
    module_collection_mode={"srf_studio": "py"},
    excludes=[
        *("pillow_heif", "readline", "bm3d"),  # Their licenses would bind the whole bundle.
        *("torch", "onnx", "distributed", "dask", "skimage", "sympy", "fsspec"),
        *("astropy", "ome_types", "xsdata", "resource_backed_dask_array", "matplotlib"),
        *("tkinter", "pytest", "hypothesis", "mypy", "setuptools", "rich"),
        *("scipy", "h5py", "PySide6.QtNetwork"),  # Libraries use them only if present.
    ],
)
# The window is in English only.
analysis.datas = [entry for entry in analysis.datas if not entry[0].endswith(".qm")]
archive = PYZ(analysis.pure)

programs = [
    EXE(archive, analysis.scripts, exclude_binaries=True, name="srf-studio"),
    EXE(archive, analysis.scripts, exclude_binaries=True, name="srf-studio-edit", console=False),
]
if sys.platform != "linux":  # There a program either has a console or never has one.
    windowed = EXE(
        archive,
        analysis.scripts,
        exclude_binaries=True,
        name="SRF Studio",
        console=False,
        icon=icon,
        argv_emulation=True,
    )
    programs.append(windowed)
collection = COLLECT(*programs, analysis.binaries, analysis.datas, name="srf-studio")

bundle = Path(DISTPATH) / "srf-studio"
if sys.platform == "linux":
    extras["add_desktop_files"](bundle)
    extras["strip_symbols"](bundle / "_internal")
contents = analysis.scripts + analysis.pure + analysis.binaries + analysis.datas
notices["write_notices"](bundle / "licences", contents)
if sys.platform == "darwin":
    licenses = Tree(str(bundle / "licences"), prefix="licences")
    BUNDLE(
        windowed,
        collection,
        licenses,
        name="SRF Studio.app",
        icon=icon,
        version=__version__,
        bundle_identifier="srf-studio",
        info_plist={
            "CFBundleDocumentTypes": extras["get_mac_document_types"](),
            "LSMinimumSystemVersion": "15.0",  # The tag of OpenCV's wheel in uv.lock.
        },
    )

"""The license texts and source addresses of everything in the bundle."""

import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

PACKAGING_DIRECTORY = Path(__file__).parent
COMPONENTS = tomllib.loads((PACKAGING_DIRECTORY / "components.toml").read_text("utf-8"))
_LICENSE_FILE_PATTERN = re.compile("licen[cs]e|copying|notice|patents", re.IGNORECASE)
_FONT_SUFFIXES = (".otf", ".ttf")


class Notice(NamedTuple):
    name: str
    text_paths: list[Path]
    source_urls: list[str]
    file_names: Iterable[str] = ()


def write_notices(directory: Path, contents: Iterable[tuple[str, str, str]]) -> None:
    """Write the licenses of PyInstaller's `contents`, and their index, to `directory`.

    `contents` has (name, source path, kind) rows. Raise `LookupError` if a shared library, a font
    or a package has no license text.
    """
    kinds = {Path(source): kind for _, source, kind in contents if source and kind != "SYMLINK"}
    shutil.copytree(PACKAGING_DIRECTORY / "licences", directory, dirs_exist_ok=True)
    shutil.copy(PACKAGING_DIRECTORY.parent / "LICENSE", directory / "SRF Studio.txt")
    for base in (sysconfig.get_path("stdlib"), sys.base_prefix):
        for license_path in Path(base).glob("LICENSE.txt"):
            shutil.copy(license_path, directory / "Python.txt")
    notices = list(_copy_package_licenses(directory, set(kinds)))

    binaries = {
        path for path, kind in kinds.items() if kind == "BINARY" or path.suffix in _FONT_SUFFIXES
    }
    system_libraries = {path for path in binaries if path.parent.match("lib/*-linux-gnu")}
    notices += _copy_debian_licenses(directory, system_libraries)
    listed_names = {name for notice in notices for name in notice.file_names}
    file_names = {path.name for path in binaries - system_libraries}
    file_names |= {path.name for path in system_libraries} - listed_names
    # The OpenEXR extension links its libraries statically.
    extension_names = {path.name for path in kinds if path.name.startswith("OpenEXR.")}
    notices += match_components(directory, file_names | extension_names)

    if missing_names := [notice.name for notice in notices if not notice.text_paths]:
        raise LookupError(f"These packages have no license text: {', '.join(missing_names)}.")
    entries = [_format_notice(notice, directory) for notice in notices]
    (directory / "INDEX.txt").write_text("\n".join(entries), "utf-8")


def match_components(directory: Path, file_names: set[str]) -> list[Notice]:
    """Return the entries of components.toml for `file_names`, with their texts in `directory`."""
    notices = []
    for name, component in COMPONENTS.items():
        pattern = re.compile(f"(lib)?({component['files']})")
        if matches := sorted(filter(pattern.match, file_names)):
            text_paths = [_find_text(directory, text) for text in component["texts"]]
            notices.append(Notice(name, text_paths, [component["source"]], matches))
    if unlisted_names := file_names.difference(*(notice.file_names for notice in notices)):
        raise LookupError(f"components.toml has no entry for {', '.join(sorted(unlisted_names))}.")
    return notices


def _find_text(directory: Path, pattern: str) -> Path:
    if not (paths := sorted(directory.glob(pattern))):
        raise LookupError(f"No license text in {directory} matches {pattern!r}.")
    return paths[0]


def _copy_package_licenses(directory: Path, bundled_paths: set[Path]) -> Iterator[Notice]:
    """Copy the licenses of each installed distribution that has a file in `bundled_paths`."""
    for package in sorted(metadata.distributions(), key=lambda package: package.name.lower()):
        paths = [Path(str(file.locate())) for file in package.files or ()]
        if package.name == "srf-studio" or bundled_paths.isdisjoint(paths):
            continue
        package_directory = directory / f"{package.name.lower()}-{package.version}"
        package_directory.mkdir(exist_ok=True)
        (package_directory / "METADATA.txt").write_text(package.read_text("METADATA"), "utf-8")
        text_paths = []
        for file, path in zip(package.files, paths, strict=True):
            if _LICENSE_FILE_PATTERN.search(str(file)) and path.suffix not in (".py", ".pyc"):
                name = "-".join(file.parts[1:]).removeprefix("licenses-")
                text_paths = [package_directory]
                shutil.copy(path, package_directory / name)
        if package.name.lower().startswith(("pyside6", "shiboken6")):  # They ship no text.
            text_paths = [directory / "LGPL-3.0.txt"]
        yield Notice(f"{package.name} {package.version}", text_paths, _list_source_urls(package))


def _list_source_urls(package: metadata.Distribution) -> list[str]:
    """Return the repository URLs in the package's metadata, or else its home page."""
    urls = [entry.split(",", 1) for entry in package.metadata.get_all("Project-URL", ())]
    urls += [["home", url] for url in package.metadata.get_all("Home-page", ())]
    for pattern in ("source|repo|code$|github", "home", ""):
        if matches := [url.strip() for label, url in urls if re.match(pattern, label.lower())]:
            return matches
    return []


def _copy_debian_licenses(directory: Path, libraries: set[Path]) -> Iterator[Notice]:
    """Copy the copyright files of the system `libraries` that Qt and Python depend on."""
    if not libraries:
        return
    # The copyright files refer to these texts.
    shutil.copytree("/usr/share/common-licenses", directory / "common-licenses", dirs_exist_ok=True)
    file_names: dict[str, set[str]] = {}
    patterns = [f"*/{path.parent.name}/{path.name}" for path in libraries]
    for line in _query_dpkg("--search", *patterns).splitlines():
        package, path = line.split(": ")
        file_names.setdefault(package, set()).add(Path(path).name)
    for package, names in sorted(file_names.items()):
        name = package.split(":")[0]
        text_path = shutil.copy(f"/usr/share/doc/{name}/copyright", directory / f"{name}.txt")
        source = _query_dpkg("-W", "-f=${source:Package}=${source:Version}", package)
        yield Notice(name, [Path(text_path)], [f"apt-get source {source}"], sorted(names))


def _query_dpkg(*arguments: str) -> str:
    return subprocess.run(["dpkg-query", *arguments], capture_output=True, text=True).stdout


def _format_notice(notice: Notice, directory: Path) -> str:
    fields = {
        "License": [path.relative_to(directory).as_posix() for path in notice.text_paths],
        "Source": notice.source_urls,
        "Files": notice.file_names,
    }
    lines = [f"  {label}: {', '.join(values)}\n" for label, values in fields.items() if values]
    return "".join([f"{notice.name}\n", *lines])

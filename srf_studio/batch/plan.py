"""Assign an output path to each input file of a batch. Imports without NumPy."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path

from srf_studio.batch.inputs import InputFile, find_input_files
from srf_studio.batch.origins import read_origin
from srf_studio.batch.tasks import Task as Task
from srf_studio.batch.tasks import TaskList
from srf_studio.core.errors import InvalidInputError
from srf_studio.files.digests import hash_file
from srf_studio.files.errors import PathLike
from srf_studio.files.formats import (
    OME_ZARR,
    RAW,
    READ_ONLY_SCIENTIFIC_FORMATS,
    TIFF,
    WRITABLE_FORMATS,
    get_output_format,
)

OUTPUT_SUFFIXES = {
    "denoise": "-denoised",
    "inpaint": "-inpainted",
    "remove_defects": "-inpainted",
    "sharpen": "-sharpened",
    "upscale": "-upscaled",
    "deconvolve": "-deconvolved",
    "develop": "-developed",
    "crop": "-cropped",
    "rotate": "-rotated",
    "apply": "-processed",
}
NAME_PLACEHOLDER = "{name}"
_MASK_SUFFIX = ".mask"
_RESTORATION_SUFFIXES = ("-denoised", "-inpainted")


def plan(
    inputs: Sequence[PathLike],
    operation: str,
    *,
    folder: PathLike | None = None,
    recursive: bool = False,
    extension: str | None = None,
    pattern: str | None = None,
    exclude: Iterable[PathLike] = (),
    dtype: str | None = None,
) -> TaskList:
    """Create one task per input image, each with a unique target path.

    Parameters
    ----------
    inputs : sequence of path-like
        Image files, and directories to scan.
    operation : str
        An operation's name, or "apply" for several. It selects the default suffix, such as
        -denoised. Files with that suffix are skipped when scanning.
    folder : path-like, optional
        The output directory, in which subdirectories are mirrored. Defaults to each source's.
    recursive : bool, default False
        Whether to scan subdirectories.
    extension : str, optional
        The output extension. Defaults to the source's; if that format is read-only, to .ome.tif
        for scientific formats, and else to .tif.
    pattern : str, optional
        The output name without `extension`, where {name} is the source's stem. By default the
        stem is kept in a separate output directory, and otherwise gets the suffix.
    exclude : iterable of path-like, optional
        Files and directories to skip when scanning.
    dtype : str, optional
        The results' dtype name. A source's format that cannot store it also gives .tif.

    Returns
    -------
    list of Task
        The `source` and `target` path of each image. The list's `omissions` attribute reports
        unsupported files and unreadable directories; `run_batch` yields those reports first.

    Raises
    ------
    InvalidInputError
        If `pattern` or `extension` is invalid, or a target would overwrite an input.
    """
    if pattern is not None and (NAME_PLACEHOLDER not in pattern or Path(pattern).name != pattern):
        raise InvalidInputError(
            f"The name pattern must contain {NAME_PLACEHOLDER} and no directory; got {pattern!r}."
        )
    if extension is not None:
        extension = "." + extension.removeprefix(".")
        get_output_format("*" + extension)
    suffix = get_output_suffix(operation)
    result_suffixes = _RESTORATION_SUFFIXES if suffix in _RESTORATION_SUFFIXES else (suffix,)
    excluded_paths = {_resolve_path(path) for path in (*exclude, folder) if path}

    def is_excluded(path: Path) -> bool:
        is_result = _get_stem(path).removesuffix(_MASK_SUFFIX).endswith(result_suffixes)
        return (is_result and bool(path.suffix)) or _resolve_path(path) in excluded_paths

    input_files, omissions = find_input_files(inputs, is_excluded, recursive=recursive)
    output_directories = {
        file: file.path.parent if folder is None else Path(folder, file.subdirectory)
        for file in input_files
    }
    if pattern is None:
        is_separate_directory = {
            _resolve_path(file.path.parent) for file in input_files
        }.isdisjoint(map(_resolve_path, output_directories.values()))
        pattern = NAME_PLACEHOLDER if is_separate_directory else NAME_PLACEHOLDER + suffix
    candidate_paths = {
        file: _generate_candidate_paths(
            file.path, directory, pattern, _get_output_extension(file.path, extension, dtype)
        )
        for file, directory in output_directories.items()
    }
    return TaskList(_create_tasks(_assign_targets(candidate_paths)), omissions)


def get_output_suffix(operation: str) -> str:
    """Return the default suffix of the output names of `operation`, such as "-denoised"."""
    return OUTPUT_SUFFIXES.get(operation, f"-{operation}")


def get_mask_path(target: Path, *, is_stack: bool) -> Path:
    """Return the path of the defect mask that is saved with the result `target`."""
    return target.with_name(_get_stem(target) + _MASK_SUFFIX + (".tif" if is_stack else ".png"))


def get_output_path(source: Path, suffix: str) -> Path:
    """Return the path next to `source` with `suffix`, such as a-denoised.jpg for "-denoised"."""
    return source.with_name(_get_stem(source) + suffix + _get_output_extension(source))


def _get_stem(source: Path) -> str:
    return re.sub(r"(?i)(?<=.)\.ome$", "", source.stem)


def _get_output_extension(
    source: Path, requested: str | None = None, dtype: str | None = None
) -> str:
    """Return `requested`, else the source's extension if it can store `dtype`, else .tif.

    The .ome prefix of a TIFF or Zarr extension is preserved, because Bio-Formats needs it.
    """
    suffix = source.suffix.lower()
    is_writable = suffix not in RAW.extensions and any(
        suffix in format.extensions and (dtype is None or format.holds_dtype(dtype))
        for format in WRITABLE_FORMATS
    )
    is_scientific = any(suffix in format.extensions for format in READ_ONLY_SCIENTIFIC_FORMATS)
    fallback = ".ome.tif" if is_scientific else ".tif"
    extension = requested or (source.suffix if is_writable else fallback)
    has_ome_form = extension.lower() in (*TIFF.extensions, *OME_ZARR.extensions)
    return (source.stem.removeprefix(_get_stem(source)) if has_ome_form else "") + extension


def _generate_candidate_paths(
    source: Path, output_directory: Path, pattern: str, extension: str
) -> Iterator[Path]:
    """Yield increasingly specific output paths for `source`."""
    stem, source_extension, directory_name = (
        _get_stem(source),
        source.suffix[1:],
        source.absolute().parent.name,
    )
    for name in (
        stem,
        f"{stem}-{source_extension}",
        f"{directory_name}-{stem}",
        f"{directory_name}-{stem}-{source_extension}",
    ):
        yield output_directory / (pattern.replace(NAME_PLACEHOLDER, name) + extension)
    for index in count(1):
        yield output_directory / (pattern.replace(NAME_PLACEHOLDER, f"{stem}-{index}") + extension)


def _assign_targets(candidate_paths: dict[InputFile, Iterator[Path]]) -> dict[InputFile, Path]:
    """Assign unique targets.

    Sources with the same candidate all skip it, so that none is matched to another's output.
    """
    targets: dict[InputFile, Path] = {}
    used_keys: set[str] = set()
    pending = list(candidate_paths)
    for round_index in count():
        if not pending:
            break
        names = {file: next(candidate_paths[file]) for file in pending}
        key_counts = Counter(map(_get_path_key, names.values()))
        for file, name in names.items():
            key = _get_path_key(name)
            if key not in used_keys and (key_counts[key] == 1 or round_index > 3):
                targets[file] = name
                used_keys.add(key)
        pending = [file for file in pending if file not in targets]
    return {file: targets[file] for file in candidate_paths}


def _create_tasks(targets: dict[InputFile, Path]) -> list[Task]:
    """Drop the files that are earlier results of this batch, and refuse to replace any other."""
    files_by_key = {_get_path_key(file.path): file for file in targets}
    replaced_files = {
        file: files_by_key[key]
        for file, target in targets.items()
        if (key := _get_path_key(target)) in files_by_key
    }
    earlier_results = {
        replaced
        for file, replaced in replaced_files.items()
        if not replaced.is_explicit
        and (origin := read_origin(replaced.path))
        and origin.source_digest == hash_file(file.path)
    }
    for file, replaced in replaced_files.items():
        if earlier_results.isdisjoint((file, replaced)):
            raise InvalidInputError(
                f"The result of {file.path.name} would replace {replaced.path.name}, which is an"
                " input; choose another name pattern or output directory."
            )
    return [Task(file.path, path) for file, path in targets.items() if file not in earlier_results]


def _resolve_path(path: PathLike) -> str:
    return os.path.realpath(path)


def _get_path_key(path: Path) -> str:
    """Return a key that is equal for paths that a case-insensitive file system treats as equal."""
    return _resolve_path(path).casefold()

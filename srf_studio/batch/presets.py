"""Named pipelines, shared by the window, the command line and Python."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self
from urllib.parse import quote, unquote

import platformdirs
from pydantic import Field

from srf_studio.core.errors import InvalidInputError
from srf_studio.core.picture import ImageT
from srf_studio.files.atomic import write_atomically
from srf_studio.files.errors import PathLike, UnusableFileError, translate_io_errors
from srf_studio.files.versioned_model import VersionedModel
from srf_studio.pipeline.node import Node, create_node
from srf_studio.pipeline.records import NodeRecord
from srf_studio.restore.settings import DenoiseSettings

SUFFIX = ".srfpreset"


class _PresetFile(VersionedModel):
    KIND: ClassVar[str] = "preset"
    VERSION: ClassVar[int] = 2
    name: str = ""
    steps: list[NodeRecord] = Field(min_length=1)

    @classmethod
    def migrate_content(cls, content: dict[str, Any], version: int) -> dict[str, Any]:
        """Convert version 1, whose `settings` are those of one denoising step."""
        if not isinstance(settings := content.pop("settings", None), dict):
            raise UnusableFileError("settings must be a JSON object")
        for key in {"method", "quality"}.intersection(settings):
            settings[key] = str(settings[key]).strip().lower()
        return content | {"steps": [{"operation": "denoise", "parameters": settings}]}


class Preset:
    """A named pipeline that can be saved and loaded.

    Parameters
    ----------
    name : str, default ""
        The name under which `save` stores the preset when given no path.
    settings : DenoiseSettings, optional
        The settings of a preset that only denoises. `settings.noise` is an optional noise profile.
    steps : sequence of (str, dict) or Node, optional
        Instead of `settings`: each operation's name and options, as for `apply_pipeline`.

    Attributes
    ----------
    nodes : tuple of Node
        The steps, for `Recipe`.
    """

    def __init__(
        self,
        *,
        name: str = "",
        settings: DenoiseSettings | None = None,
        steps: Iterable[Node | tuple[str, Mapping[str, Any]]] = (),
    ) -> None:
        nodes = tuple(step if isinstance(step, Node) else create_node(*step) for step in steps)
        if bool(nodes) == (settings is not None):
            raise InvalidInputError("A preset needs either settings or steps.")
        self.name, self.nodes = name, nodes or (create_node("denoise", dict(settings or {})),)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Preset) and self._to_bytes() == other._to_bytes()

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        steps = [(node.operation, node.parameters) for node in self.nodes]
        return f"Preset(name={self.name!r}, steps={steps!r})"

    @property
    def settings(self) -> DenoiseSettings:
        """The settings of the first denoising step. Raises InvalidInputError if there is none."""
        for node in self.nodes:
            if isinstance(node.parameters, DenoiseSettings):
                return node.parameters
        raise InvalidInputError(f"The preset {self.name} has no denoise step.")

    @classmethod
    def load(cls, source: PathLike) -> Self:
        """Load a preset.

        Parameters
        ----------
        source : str or path-like
            A preset file, or the name of a saved preset.

        Returns
        -------
        Preset
            The preset, with relative model paths resolved against the file's directory.

        Raises
        ------
        OSError
            If the preset does not exist, cannot be read or is invalid.
        """
        path = Path(source)
        if not path.is_file() and str(source) in list_preset_names():
            path = get_preset_path(str(source))
        if not path.exists() and not path.suffix:
            saved_names = ", ".join(list_preset_names()) or "none"
            raise FileNotFoundError(f"There is no preset {source}; saved ones: {saved_names}.")
        with translate_io_errors("read", path, fallback_cause="it is not an SRF Studio preset"):
            stored = _PresetFile.from_bytes(path.read_bytes())
            try:
                nodes = [record.to_node(path.parent) for record in stored.steps]
            except InvalidInputError as error:
                raise UnusableFileError(str(error).removesuffix(".")) from error
        return cls(name=stored.name or path.stem, steps=nodes)

    def save(self, path: PathLike | None = None) -> Path:
        """Write the preset as JSON.

        Parameters
        ----------
        path : str or path-like, optional
            The output file. Defaults to a file named after `name` in the user's preset directory.

        Returns
        -------
        Path
            The file that was written.
        """
        target = get_preset_path(self.name) if path is None else Path(path)
        if path is None:
            target.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(target) as temporary:
            temporary.write_bytes(self._to_bytes())
        return target

    def apply(self, image: ImageT) -> ImageT:
        """Run the steps on an image.

        Parameters
        ----------
        image : Picture or ndarray
            The input. It is not modified.

        Returns
        -------
        Picture or ndarray
            The result, with the type of `image`.
        """
        from srf_studio.pipeline.api import apply_pipeline

        return apply_pipeline(image, self.nodes)

    def _to_bytes(self) -> bytes:
        records = [NodeRecord.from_node(node) for node in self.nodes]
        return _PresetFile(name=self.name, steps=records).to_bytes()


def get_preset_directory() -> Path:
    return platformdirs.user_config_path("srf-studio", appauthor=False) / "presets"


def get_preset_path(name: str) -> Path:
    """Return the path of the user's preset `name`. Deleting that file removes the preset."""
    if not name.strip():
        raise InvalidInputError("A preset needs a name.")
    escaped_name = "".join(char if char.isalnum() else quote(char, safe=" ") for char in name)
    return get_preset_directory() / (escaped_name + SUFFIX)


def list_preset_names() -> list[str]:
    files = get_preset_directory().glob("*" + SUFFIX)
    return sorted((unquote(file.name.removesuffix(SUFFIX)) for file in files), key=str.casefold)

"""The steps of each photo of a shoot, kept between runs in the user's state directory."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import platformdirs

from srf_studio.core.errors import InvalidInputError
from srf_studio.files.atomic import write_atomically
from srf_studio.files.errors import UnusableFileError, translate_io_errors
from srf_studio.files.formats import RAW
from srf_studio.files.versioned_model import VersionedModel
from srf_studio.pipeline.node import Node, create_node
from srf_studio.pipeline.records import NodeRecord

_SAMPLED_BYTES = 2**16


class _StepsFile(VersionedModel):
    KIND: ClassVar[str] = "photo steps"
    steps: list[NodeRecord]


class PhotoSteps:
    """The stored steps of the photo at `path`, which is never modified.

    A photo is identified by its name, size, and first and last bytes. Its steps therefore follow it
    to another directory, and are not applied again after a result has replaced it.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        digest = hashlib.sha256(os.fsencode(path.name))
        with translate_io_errors("read", path):
            size = path.stat().st_size
            if path.is_file():
                with path.open("rb") as file:
                    digest.update(file.read(_SAMPLED_BYTES))
                    file.seek(max(size - _SAMPLED_BYTES, 0))
                    digest.update(b"%d %b" % (size, file.read()))
            else:
                digest.update(os.fsencode(path.absolute()))
        directory = platformdirs.user_state_path("srf-studio", appauthor=False) / "steps"
        self._storage_path = directory / f"{digest.hexdigest()[:32]}.json"

    @property
    def has_raw_extension(self) -> bool:
        return self.path.suffix.lower() in RAW.extensions

    def load_nodes(self) -> list[Node] | None:
        """Return the stored steps, or None if the photo was never edited."""
        if not self._storage_path.exists():
            return None
        with translate_io_errors("read the steps of", self.path):
            records = _StepsFile.from_bytes(self._storage_path.read_bytes()).steps
            try:
                return [record.to_node() for record in records]
            except InvalidInputError as error:
                raise UnusableFileError(str(error).removesuffix(".")) from error

    def load_nodes_or_default(self) -> list[Node]:
        nodes = self.load_nodes()
        return [create_node("develop")] * self.has_raw_extension if nodes is None else nodes

    def save_nodes(self, nodes: Sequence[Node]) -> None:
        content = _StepsFile(steps=[NodeRecord.from_node(node) for node in nodes]).to_bytes()
        with translate_io_errors("store the steps of", self.path):
            self._storage_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with write_atomically(self._storage_path) as temporary_path:
            temporary_path.write_bytes(content)

"""Cache keys of node results, which cover the content of the files that the nodes read."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from srf_studio.files.digests import get_file_digest
from srf_studio.pipeline.node import Node


class ResultKeys:
    """A missing file keeps its last digest, so the results that used it stay valid."""

    def __init__(self) -> None:
        self.reads_files = True
        """False from the opening of a project until an operation runs."""
        self._digests: dict[str, str] = {}

    def compute_key(self, parent_key: str, node: Node) -> str:
        parts = [parent_key, node.content_key, *map(self._get_digest, node.file_paths)]
        return hashlib.sha256("".join(parts).encode()).hexdigest()[:32]

    def get_file_digests(self, nodes: Iterable[Node]) -> dict[str, str]:
        """Return the digest of each file that `nodes` read, by absolute path."""
        return {str(path): self._get_digest(path) for node in nodes for path in node.file_paths}

    def restore_file_digests(self, digests: dict[str, str]) -> None:
        """Use a project's `digests`, so that opening it accesses none of the files it names."""
        self._digests, self.reads_files = dict(digests), False

    def _get_digest(self, path: Path) -> str:
        if self.reads_files and (digest := get_file_digest(path)):
            self._digests[str(path)] = digest
        return self._digests.get(str(path), "")

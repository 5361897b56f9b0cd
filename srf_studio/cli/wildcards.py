"""Wildcard expansion in path arguments."""

import glob
import os
from argparse import Action, Namespace
from pathlib import Path
from typing import Any


class StorePaths(Action):
    """Store paths with their wildcards expanded, which Windows shells leave to the program."""

    def __call__(self, parser: object, namespace: Namespace, values: Any, *_: object) -> None:
        setattr(
            namespace,
            self.dest,
            [Path(path) for text in values for path in _expand_wildcards(text)],
        )


def _expand_wildcards(pattern: str) -> list[str]:
    """Expand * and ?, unless `pattern` is an existing path. Brackets are literal, as on Windows."""
    if os.path.lexists(pattern):
        return [pattern]
    return sorted(glob.glob(pattern.replace("[", "[[]"))) or [pattern]  # noqa: PTH207

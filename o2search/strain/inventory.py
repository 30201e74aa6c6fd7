"""Find the strain in files and folders."""

import os
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from o2search.errors import O2SearchError
from o2search.strain.descriptions import DescriptionCache
from o2search.strain.files import FileSource, UnreadableFile, blaming
from o2search.strain.formats import SUFFIXES, describe, is_other_text
from o2search.strain.source import StrainSource
from o2search.workdir import PathLike

__all__ = ["Inventory", "UnreadableFile", "find_strain"]


@dataclass
class Inventory:
    sources: list[StrainSource] = field(default_factory=list)
    unreadable: list[UnreadableFile] = field(default_factory=list)

    def whole(self) -> list[StrainSource]:
        """The sources, for jobs that must not go on without some of their files."""
        if self.unreadable:
            raise self.unreadable[0]
        return self.sources


def find_strain(paths: Sequence[PathLike], cache: Path | None) -> Inventory:
    """Describe the given files, and the strain files anywhere under the given folders.

    ``cache`` is a folder in which to remember the descriptions. A bad file is listed in
    ``unreadable``; a path that does not exist raises `O2SearchError`.
    """
    roots = [Path(path).expanduser().absolute() for path in paths]
    for root in roots:
        if not os.path.lexists(root):
            raise O2SearchError(f"{root}: no such file or folder")
    inventory = Inventory()
    named = {os.path.realpath(root) for root in roots}
    descriptions = DescriptionCache(cache)
    try:
        for path, real_path in _files(roots, inventory.unreadable):
            try:
                inventory.sources += _sources(path, descriptions, named=real_path in named)
            except UnreadableFile as error:
                inventory.unreadable.append(error)
    finally:
        descriptions.save()
    return inventory


def _files(roots: list[Path], unreadable: list[UnreadableFile]) -> Iterator[tuple[str, str]]:
    """The path and resolved path of each candidate file, once however many links lead to it."""
    seen: set[str] = set()

    def visit(path: str, real_path: str, is_folder: bool) -> Iterator[tuple[str, str]]:
        if real_path in seen:
            return
        seen.add(real_path)
        if not is_folder:
            yield path, real_path
            return
        try:
            with blaming(path), os.scandir(path) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except UnreadableFile as error:
            unreadable.append(error)
            return
        for entry in entries:
            # Unlike the entry's own method, this does not raise on a link that leads to itself.
            holds_more = os.path.isdir(entry)  # noqa: PTH112
            if not entry.name.startswith(".") and (holds_more or entry.name.lower().endswith(SUFFIXES)):
                target = os.path.realpath(entry) if entry.is_symlink() else f"{real_path}/{entry.name}"
                yield from visit(entry.path, target, holds_more)

    for root in roots:
        yield from visit(str(root), os.path.realpath(root), root.is_dir())


def _sources(path: str, descriptions: DescriptionCache, *, named: bool) -> list[FileSource]:
    with blaming(path):
        status = Path(path).stat()
        if not stat.S_ISREG(status.st_mode):
            raise ValueError("it is not a regular file")
        sources = descriptions.get(path, status)
        if sources is None:
            if not named and is_other_text(path):
                return []
            sources = describe(path)
            descriptions.put(path, status, sources)
    return sources

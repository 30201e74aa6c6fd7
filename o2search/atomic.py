"""Writing a file so that no reader ever sees part of it."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from o2search.workdir import PathLike


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A scratch path that becomes ``path`` if the block succeeds, and is removed if it fails."""
    final = Path(path)
    final.parent.mkdir(parents=True, exist_ok=True)
    scratch = final.with_name(f"{final.name}.{uuid.uuid4().hex[:8]}.part")
    try:
        yield scratch
        scratch.replace(final)
    finally:
        scratch.unlink(missing_ok=True)

"""Where each thing lives inside a working directory."""

import os
from dataclasses import dataclass
from pathlib import Path

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Workdir:
    root: Path

    @classmethod
    def at(cls, path: PathLike | None = None) -> "Workdir":
        """The given directory, else ``O2SEARCH_WORKDIR``, else ``o2work``. Nothing is created."""
        return cls(Path(path or os.environ.get("O2SEARCH_WORKDIR") or "o2work").expanduser().absolute())

    @property
    def strain(self) -> Path:
        return self.root / "strain"

    @property
    def cache(self) -> Path:
        return self.root / "cache"

    @property
    def models(self) -> Path:
        return self.root / "models"

    @property
    def evaluations(self) -> Path:
        return self.root / "evaluations"

    @property
    def database(self) -> Path:
        return self.root / "o2search.db"

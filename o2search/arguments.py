"""Arguments that the Python API takes either alone or as a list."""

from collections.abc import Iterable
from typing import Any


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]

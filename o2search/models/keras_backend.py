"""Loads Keras, on a backend that can use the GPU if there is one."""

import os
import shutil
from functools import cache
from importlib.util import find_spec
from typing import Any


def load_keras() -> Any:
    if find_spec("jax_plugins") or (find_spec("jax") and not find_spec("tensorflow")):
        os.environ.setdefault("KERAS_BACKEND", "jax")  # its GPU support comes as a plug-in
    elif not find_spec("tensorflow"):
        os.environ.setdefault("KERAS_BACKEND", "torch")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # Several workers share one card, so none may claim all its memory.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import keras

    return keras


@cache
def has_gpu() -> bool:
    """Whether Keras can reach an NVIDIA GPU. Without the driver, this does not import Keras."""
    if not shutil.which("nvidia-smi"):
        return False
    backend = load_keras().backend.backend()
    library = __import__(backend)
    if backend == "jax":
        return library.default_backend() == "gpu"
    if backend == "torch":
        return library.cuda.is_available()
    return bool(library.config.list_physical_devices("GPU"))

"""A model on disk: a readable card, and a file of arrays. Loading one runs no code from it."""

import hashlib
import json
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from o2search.atomic import replacing
from o2search.errors import O2SearchError
from o2search.models.network import LAYERS, Network

FORMAT = 1
CARD, WEIGHTS = "card.json", "weights.npz"


@dataclass
class StoredModel:
    card: dict[str, Any]
    networks: dict[str, Network] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)  # such as a template bank

    def save(self, folder: Path) -> None:
        """Kernels are stored in half precision, so what is measured must be what is loaded back."""
        contents = {f"arrays/{name}": array for name, array in self.arrays.items()}
        for name, network in self.networks.items():
            for layer, weights in enumerate(network.weights):
                for index, weight in enumerate(weights):
                    contents[f"{name}/{layer}/{index}"] = weight.astype("f2" if weight.ndim > 1 else "f4")
        graphs = json.dumps({name: network.layers for name, network in self.networks.items()})
        contents["graphs"] = np.frombuffer(graphs.encode(), np.uint8)
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(folder / WEIGHTS) as scratch, scratch.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, **contents)
        with replacing(folder / CARD) as scratch:
            scratch.write_text(json.dumps({"format": FORMAT} | self.card, indent=1) + "\n", "utf-8")

    @classmethod
    def load(cls, folder: Path) -> "StoredModel":
        card = read_card(folder)
        try:
            with np.load(folder / WEIGHTS, allow_pickle=False) as file:
                contents = dict(file)
            networks = {
                name: Network(layers, [_layer_weights(contents, f"{name}/{i}") for i in range(len(layers))])
                for name, layers in json.loads(contents["graphs"].tobytes()).items()
            }
            for layer in (layer for network in networks.values() for layer in network.layers):
                if set(layer["settings"]) != set(LAYERS[layer["kind"]]):
                    raise ValueError(f"a {layer['kind']} layer has unknown settings")
        except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile, zlib.error) as error:
            raise O2SearchError(f"{folder / WEIGHTS} does not hold a model's weights: {error}") from error
        arrays = {key.removeprefix("arrays/"): contents[key] for key in contents if key.startswith("arrays/")}
        return cls(card, networks, arrays)


def _layer_weights(contents: dict[str, np.ndarray], prefix: str) -> list[np.ndarray]:
    return [
        contents[key].astype(np.float32) for index in range(4) if (key := f"{prefix}/{index}") in contents
    ]


def read_card(folder: Path) -> dict[str, Any]:
    try:
        card = json.loads((folder / CARD).read_bytes())
        missing = {"format", "model", "mass", "pair", "settings", "training"} - card.keys()
    except (OSError, ValueError, AttributeError) as error:
        raise O2SearchError(f"{folder / CARD} is not a model card: {error}") from error
    if missing:
        raise O2SearchError(f"{folder / CARD} is not a model card: it lacks {', '.join(sorted(missing))}")
    if card["format"] != FORMAT:
        raise O2SearchError(f"{folder} is a model of format {card['format']}; upgrade o2search to use it")
    return card


def model_hash(folder: Path) -> str:
    """Identifies all that decides a model's triggers: its weights, settings and thresholds."""
    card = read_card(folder)
    digest = hashlib.sha256(json.dumps([card["settings"], card.get("thresholds")], sort_keys=True).encode())
    digest.update((folder / WEIGHTS).read_bytes())
    return digest.hexdigest()[:16]

"""Trains chirpnet's last stage on what the first two find in fresh scenes and their time slides."""

from typing import TYPE_CHECKING, Any

import numpy as np

from o2search.models.base import SceneMap, Slides
from o2search.models.chirpnet.coherence import log_agreement, phase_prior
from o2search.models.chirpnet.networks import OUTPUT_RATE, RANKER_INPUTS, SLOT, build_ranker
from o2search.models.keras_backend import load_keras
from o2search.models.network import Network
from o2search.simulation.scenes import Scene
from o2search.units import DAY

if TYPE_CHECKING:
    from o2search.models.chirpnet.model import ChirpNet, Stream

# How much noise each stage lets through: enough to cost almost no signals, little enough to be fast.
_ANCHORS_PER_SECOND = 0.1
_JOINS_PER_DAY = 120.0
# Chirp-like glitches, and real signals under a slide, are rare but must not look like coincidences.
_LONE_SIGNALS_PER_DAY = 0.5
_NEGATIVE_WEIGHT = 10.0


def fit_ranker(model: "ChirpNet", over_scenes: SceneMap, scenes: int, seed: int) -> None:
    """Set the two cuts and add the ranker to the stored model."""
    few = max(scenes // 10, 1)
    model.settings["anchor_cut"] = _cut(over_scenes(_lone_logits, few, False), _ANCHORS_PER_SECOND)
    model.settings["head_cut"] = _cut(over_scenes(_slid_logits, few, False), _JOINS_PER_DAY / DAY)

    noise, weights, seconds = zip(*over_scenes(_noise_examples, scenes, False), strict=True)
    found, lone = zip(*over_scenes(_signal_examples, scenes, True), strict=True)
    groups = [np.concatenate([part for part in parts if len(part)] or [[]]) for parts in (found, noise, lone)]
    lone_weight = _LONE_SIGNALS_PER_DAY * sum(seconds) / DAY / max(len(groups[2]), 1)
    negative = np.append(np.concatenate(weights), np.full(len(groups[2]), lone_weight))
    weight = np.append(np.ones(len(groups[0])), negative * _NEGATIVE_WEIGHT * len(groups[0]) / negative.sum())
    labels = np.arange(len(weight)) < len(groups[0])
    inputs = np.concatenate([group for group in groups if len(group)])
    # Given the harmonics themselves, the ranker would learn the few loudest noise peaks by heart.
    inputs, harmonics = np.split(inputs, [RANKER_INPUTS - 1], axis=1)
    prior = model.stored.arrays["phase_prior"] = phase_prior(harmonics[labels]).astype(np.float32)
    inputs = np.column_stack([inputs, log_agreement(harmonics, prior)])
    model.stored.networks["ranker"] = _fit(inputs, labels, weight, seed)


def _fit(inputs: np.ndarray, labels: np.ndarray, weight: np.ndarray, seed: int) -> Network:
    keras = load_keras()
    keras.config.set_dtype_policy("float32")
    keras.utils.set_random_seed(seed)
    epochs, batch = 40, 1024
    schedule = keras.optimizers.schedules.CosineDecay(4e-3, epochs * -(-len(inputs) // batch))
    ranker = build_ranker()
    ranker.compile(
        keras.optimizers.AdamW(schedule, weight_decay=0.3), keras.losses.BinaryCrossentropy(from_logits=True)
    )
    ranker.fit(inputs, labels[:, None] * 1.0, batch, epochs, verbose=0, sample_weight=weight)
    return Network.from_keras(ranker)


def _cut(samples: list[tuple[np.ndarray, float]], per_second: float) -> float:
    logits, seconds = zip(*samples, strict=True)
    loudest = np.sort(np.concatenate(logits))[::-1]
    return round(float(loudest[min(round(per_second * sum(seconds)), len(loudest) - 1)]), 3)


def _streams(model: "ChirpNet", scene: Scene) -> list["Stream"]:
    return [model.prepare(white, white.start, white.end) for white in scene.whitened]


def _slid(
    model: "ChirpNet", scene: Scene, streams: list["Stream"], count: int, cut: float
) -> tuple[Any, float]:
    slides = model.slides(scene.start, scene.end, count)
    joins = model.joins(streams, (scene.start, scene.end), slides, cut)
    return joins, len(slides.shifts) * (scene.end - scene.start)


def _lone_logits(model: "ChirpNet", scene: Scene) -> tuple[np.ndarray, float]:
    streams = _streams(model, scene)
    logits = [s.logit[s.local_peaks(s.column(scene.start), s.column(scene.end))] for s in streams]
    return np.concatenate(logits), len(streams) * (scene.end - scene.start)


def _slid_logits(model: "ChirpNet", scene: Scene) -> tuple[np.ndarray, float]:
    joins, seconds = _slid(model, scene, _streams(model, scene), 200, -np.inf)
    return joins.logit, seconds


def _inputs(model: "ChirpNet", streams: list["Stream"], joins: Any) -> np.ndarray:
    if not len(joins):
        return np.empty(0)
    inputs, compared = model.describe(streams, joins)
    return np.column_stack([inputs, compared.harmonics]).astype(np.float32)


def _noise_examples(model: "ChirpNet", scene: Scene) -> tuple[np.ndarray, np.ndarray, float]:
    streams, cut = _streams(model, scene), model.settings["head_cut"]
    joins, seconds = _slid(model, scene, streams, 2000, cut)
    # The loud tail matters most, so quiet joins are thinned out and the rest weighted up.
    kept = np.exp(np.minimum(0.7 * (joins.logit - cut) - 2, 0))
    chosen = np.random.default_rng(len(joins)).uniform(size=len(joins)) < kept
    return _inputs(model, streams, joins[chosen]), 1 / kept[chosen], seconds


def _signal_examples(model: "ChirpNet", scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    streams, cut = _streams(model, scene), model.settings["head_cut"]
    joins = model.joins(streams, (scene.start, scene.end), None, cut)
    mergers = scene.start - streams[0].start + SLOT * np.arange(len(scene.merger)) + scene.merger
    on_time = (np.abs((joins.columns[:, :1] + 0.5) / OUTPUT_RATE - mergers) < 0.08).any(axis=1)
    # A shift of whole slots plus one second never pairs two signals.
    alone = model.joins(
        streams, (scene.start, scene.end), Slides(scene.start, scene.end, np.array([3.0])), cut
    )
    return _inputs(model, streams, joins[on_time]), _inputs(model, streams, alone)

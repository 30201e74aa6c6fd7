"""One pipeline's measured performance, and its tables and plots."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sqlalchemy import Engine

from o2search.evaluation.efficiency import efficiency_curve, snr_at_efficiencies
from o2search.evaluation.scoring import RATES, FalseAlarms, Truth, sensitivity_points
from o2search.plots import save_plot
from o2search.search.events import Events
from o2search.store.summary import save_evaluation
from o2search.tablefile import write_columns, write_rows
from o2search.units import MONTH, YEAR

_LOUDEST_RATED = 300  # network SNR; a nearer source may be gated as a glitch


@dataclass(frozen=True)
class Evaluation:
    name: str
    truth: Truth
    stats: np.ndarray  # for each injection; minus infinity if it was missed
    alarms: FalseAlarms
    livetime: float  # seconds of noise, unslid
    own_threshold: float

    @classmethod
    def of_events(
        cls, name: str, truth: Truth, injected: Events, noise: Events, livetime: float
    ) -> "Evaluation":
        """Score event lists that have no time slides."""
        alarms = FalseAlarms(noise.stat, np.ones(len(noise.stat)), livetime)
        lowest = np.append(noise.stat, injected.stat).min(initial=np.inf)
        return cls(name, truth, truth.best_stats(injected), alarms, livetime, float(lowest))

    def points(self) -> list[dict[str, float]]:
        return sensitivity_points(self.truth, self.stats, self.alarms, self.own_threshold)

    def found(self) -> np.ndarray:
        """Which injections pass both the pipeline's threshold and that for 25 false alarms a day."""
        threshold = self.alarms.threshold(RATES[0])
        return self.stats > (-np.inf if threshold is None else threshold)

    def efficiency_points(self) -> dict[str, float | None]:
        rated = self.truth.snr <= max(_LOUDEST_RATED, self.truth.snr.min())
        return snr_at_efficiencies(self.truth.snr[rated], self.found()[rated])

    def save(self, folder: Path, engine: Engine, description: dict[str, Any]) -> None:
        points = self.points()
        totals = {
            "livetime": self.livetime,
            "background_time": self.alarms.seconds,
            "injections": len(self.stats),
        }
        save_evaluation(engine, {"name": self.name} | description | totals | self.efficiency_points(), points)

        stats, rates = self.alarms.curve()
        snr, efficiency, error = efficiency_curve(self.truth.snr, self.found())
        write_rows(folder / "sensitivity.csv", points)
        write_columns(folder / "false-alarms.csv", {"threshold": stats, "far_per_year": rates})
        write_columns(folder / "efficiency.csv", {"snr": snr, "efficiency": efficiency, "error": error})
        truth = {"gps": self.truth.gps, "snr": self.truth.snr, "distance_mpc": self.truth.distance}
        write_columns(folder / "found.csv", truth | {"score": self.stats})

        per_month, log = MONTH / YEAR, "log" if len(stats) else "linear"
        with save_plot(folder / "false-alarms.png", "Threshold", "False alarms a month", yscale=log) as axes:
            axes.step(stats, rates * per_month, where="post")
        with save_plot(folder / "efficiency.png", "Network SNR", "Efficiency", xscale="log") as axes:
            axes.errorbar(snr, efficiency, error, fmt="o-")
        labels = ("False-alarm probability in one second", "Share of injections found")
        with save_plot(folder / "roc.png", *labels, xscale=log) as axes:
            passing = len(self.stats) - np.searchsorted(np.sort(self.stats), stats)
            axes.plot(-np.expm1(-rates / YEAR), passing / len(self.stats))
        if self.truth.max_distance:
            labels = ("False alarms a month", "Sensitive distance (Mpc)")
            far, distance, spread = (
                np.array([point[key] for point in points])
                for key in ("far_per_year", "distance_mpc", "distance_error_mpc")
            )
            with save_plot(folder / "distance.png", *labels, xscale=log) as axes:
                axes.errorbar(far * per_month, distance, spread, fmt="o-")

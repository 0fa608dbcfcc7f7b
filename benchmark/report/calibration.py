"""Our measurements of a camera beside published ones: the first sign that a run on real data is right."""

from typing import Any

from rawvid.benchmark.plan import Row
from rawvid.datamodules.pipeline.calibration import Range
from rawvid.stage import ancestry


def beside_published(row: Row) -> dict[str, Any] | None:
    """The noise fit and percentiles that shaped the synthetic data, in DN with the black level included."""
    published = row.setting.condition.published_camera
    ranges = [stage for stage in ancestry(row.goals) if isinstance(stage, Range) and stage.noisy]
    if not (published and ranges and row.noise_fit):
        return None
    sensor, fit = row.setting.camera.sensor("train"), row.noise_fit.result()
    span = sensor.white - sensor.black
    ours = {
        "a": fit["a"] * span,
        "b": fit["b"] * span**2 - fit["a"] * span * sensor.black,
        "percentiles": [level * span + sensor.black for level in ranges[0].result()],
    }
    return {"ours": ours, "published": published.model_dump(mode="json")}

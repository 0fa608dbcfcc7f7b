"""What `inspect` says of footage."""

import numpy as np
import pytest
from footage import CAMERA, record, save, scene

import rawvid
from rawvid.own_footage.inspection import as_text
from rawvid.sensor.diagnosis import Diagnosis


@pytest.mark.parametrize("true", ["RGGB", "GRBG", "GBRG", "BGGR", "none"])
def test_a_pattern_that_the_picture_contradicts_is_named(true):
    grey = np.random.default_rng(0).poisson(64 + 700 * scene(1, (96, 128))[..., 1]).astype(np.uint16)
    save(grey if true == "none" else record(1, (96, 128), true)[0])
    for given in ("RGGB", "GBRG", "none"):
        found = rawvid.inspect("in", **CAMERA | {"cfa": given})
        greens = [[colour == "G" for colour in cfa] for cfa in (true, given)]
        assert bool(found["cfa_contradiction"]) == (greens[0] != greens[1]), given
        if found["cfa_contradiction"] and true != "none":
            assert true in found["cfa_contradiction"]
            assert found["cfa_contradiction"] in as_text(found)


def test_row_noise_is_named_only_where_moving_texture_does_not_explain_it():
    def findings(spatial, row):
        return Diagnosis({"spatial": spatial, "row": row, "fixed_pattern": 0}, 0, 0).against(["independent pixels"])

    assert findings(spatial=0.09, row=0.04) == []
    assert findings(spatial=0.01, row=0.04) == ["row noise"]

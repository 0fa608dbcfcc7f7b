import numpy as np
import pytest
import torch

from rawvid.datamodules.simulation import expose_sidd


@pytest.mark.parametrize("size", [(256, 256), (254, 338), (480, 854)])
def test_the_sidd_stand_in_is_the_same_on_any_number_of_threads(size):
    picture = np.random.default_rng(0).random((*size, 3), np.float32)
    alone = expose_sidd(picture, "5500", "L")
    torch.set_num_threads(3)
    try:
        assert torch.equal(expose_sidd(picture, "5500", "L"), alone)
    finally:
        torch.set_num_threads(1)

"""Multi-frame-to-frame self-supervision (Dewil et al., WACV 2021)."""

from torch import Tensor

from rawvid.batch import Batch, Needs
from rawvid.losses.objective import Network, Objective
from rawvid.sensor.warp import warp

_STACK = (-4, -2, 0, 2, 4)
_TARGET = -1


class MF2F(Objective):
    """|| mask * (warp(net(frames t-4, t-2, t, t+2, t+4)) - frame t-1) ||_1.

    The target is outside the stack, so copying the input does not pay. Assumes noise that is independent
    between frames. L1 seeks the median, so skewed noise shifts colours.
    """

    needs = Needs(offsets=(*_STACK, _TARGET), flow_from=_TARGET)

    def forward(self, net: Network, batch: Batch) -> dict[str, Tensor]:
        warped, inside = warp(net(batch.frames(*_STACK)), batch.flow, batch.cfa)
        return {"l1": ((warped - batch.frame(_TARGET)).abs() * batch.mask * inside).mean()}

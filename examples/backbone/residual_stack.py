"""A small video denoiser, added to rawvid by the entry point in pyproject.toml."""

from torch import Tensor, nn

from rawvid import Backbone


class ResidualStack(Backbone):
    """Plain convolutions over five frames predict the centre frame's noise."""

    window = 5

    def __init__(self, channels: int = 1, width: int = 32, depth: int = 6) -> None:
        super().__init__()
        self.reach = depth  # lets large frames be denoised in tiles
        sizes = [self.window * channels, *[width] * (depth - 1), channels]
        layers: list[nn.Module] = []
        for place in range(depth):
            layers += [nn.Conv2d(sizes[place], sizes[place + 1], 3, padding=1, bias=False), nn.ReLU()]
        self.layers = nn.Sequential(*layers[:-1])

    def forward(self, frames: Tensor) -> Tensor:
        return frames[:, self.window // 2] - self.layers(frames.flatten(1, 2))

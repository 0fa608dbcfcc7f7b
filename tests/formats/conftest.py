import pytest

from rawvid.own_footage.restoring import ClipDenoiser


@pytest.fixture
def denoiser(monkeypatch):
    """Puts a function of a frame (H, W) or (H, W, 3) in the network's place, and lists the clips that it is given."""

    def use(change=lambda frame: frame):
        clips = {}

        def frames(self, recording, first, dtype, on_progress):
            for index in range(first, recording.shape[0]):
                frame = recording.frames.decode(index).transpose(1, 2, 0).squeeze()
                clips.setdefault(recording.name, []).append(frame)
                yield change(frame).astype(dtype)

        monkeypatch.setattr(ClipDenoiser, "frames", frames)
        return clips

    return use

"""A benchmark for raw video denoising."""

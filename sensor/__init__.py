"""What a camera does to light, as tensor code: mosaics, colour, noise and motion."""

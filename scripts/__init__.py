"""Training the starter weights. Not part of the wheel."""

"""`make perf`: rawvid's speed, beside UDVD as its authors run it."""

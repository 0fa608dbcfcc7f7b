"""The tools for a user's own footage: inspect, denoise and adapt."""

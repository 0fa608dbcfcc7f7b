"""Experiments and profiles, as YAML."""

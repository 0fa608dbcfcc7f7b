"""The cached steps of an experiment that involve a network."""

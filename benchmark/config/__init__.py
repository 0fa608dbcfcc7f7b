"""An experiment's settings: their schema, loading, sweeps and protocols."""

"""Experiments, launchers, scoring, tables, the report and the command line."""

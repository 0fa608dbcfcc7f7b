"""From finished stages to results, tables, figures and the report."""

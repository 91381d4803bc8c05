"""Measures the marks of negated and hedged statements."""

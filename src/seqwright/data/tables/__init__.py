"""This package turns the cells of a table into numbers, times and sequences."""

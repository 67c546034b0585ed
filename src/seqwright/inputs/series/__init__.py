"""This package holds the `series` input: columns of numbers and categories over time."""

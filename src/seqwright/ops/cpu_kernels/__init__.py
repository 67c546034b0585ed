"""Numba compiles these loops. Each operator imports its module on first use, since numba is slow to import.

Nothing here checks an index: that is done by the operator that calls it.
"""

"""The searches' numba kernels inline each other, so they share a folder, and with it the key of their cache.

Only `flat_arrays` imports without numba; import the others where they are used.
"""

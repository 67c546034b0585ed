"""Each package here holds all that concerns one other tool: its files, as native configs, and its programs.

Nothing is imported here, so that a program's `--help` answers without loading torch. `detection` tells the files apart.
"""

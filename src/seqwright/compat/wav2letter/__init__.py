"""This package reads wav2letter's flags, of v0.2 and of flashlight, and runs its programs with them."""

"""Training in several processes: their group, how they are launched, and what a worker does."""

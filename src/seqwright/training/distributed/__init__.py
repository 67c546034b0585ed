"""A run can train in several processes. This package holds their group, their launch and a worker's loop."""

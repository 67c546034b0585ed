"""How the rows of tables form examples."""

from seqwright.settings import Count, Name, Settings


class Layout(Settings):
    group_by: Name | None = None
    time: Name | None = None
    window: Count | None = None  # rows; without `group_by`, a file is then one long sequence
    window_step: Count | None = None  # between training windows: 1, or the whole window with a target per step

"""How the rows of tables form examples."""

from typing import Annotated

from seqwright.settings import Count, Name, Role, Settings


class Layout(Settings):
    group_by: Annotated[Name | None, Role.DATA] = None
    """In tables, rows with the same value in this column form one sequence, in the file's order. In a table without
    that column, each row is an example.
    """
    time: Annotated[Name | None, Role.DATA] = None
    """A column of numbers or dates. Its order, repeats and gaps are checked, and predictions name it."""
    window: Annotated[Count | None, Role.DATA] = None
    """Cuts sequences into windows of so many rows. Without `group_by`, a file is then one long sequence."""
    window_step: Annotated[Count | None, Role.TRAINING] = None
    """Rows from one training window to the next. By default 1, or the whole window with a target per step."""

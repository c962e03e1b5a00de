"""Reads run folders, and shows them as a page, figures and tables. Nothing here needs TensorFlow.

`runs` reads a folder, `comparison` sorts runs into curves, `figures` and `summaries` say what they
show, `tables` and `markup` write tables, and `page` puts it all together.
"""

from .page import Report, build_report, leave_page
from .runs import Run, find_runs, read_run
from .scores import Spread, lower_is_better, summarize_clients
from .tables import read_table, write_table

__all__ = [
    "Report",
    "Run",
    "Spread",
    "build_report",
    "find_runs",
    "leave_page",
    "lower_is_better",
    "read_run",
    "read_table",
    "summarize_clients",
    "write_table",
]

"""The `fedsuite` command: flags in, progress and tables out. A module for each subcommand."""

from .main import main

__all__ = ["main"]

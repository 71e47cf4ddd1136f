"""The one reader of history files: CSV, Parquet and JSON Lines."""

from .label_files import read_labels
from .reader import read_history
from .times import parse_bound, parse_duration

__all__ = ["parse_bound", "parse_duration", "read_history", "read_labels"]

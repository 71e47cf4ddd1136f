"""The one reader of history files: CSV, Parquet and JSON Lines."""

from .reader import read_history
from .times import parse_bound, parse_duration

__all__ = ["parse_bound", "parse_duration", "read_history"]

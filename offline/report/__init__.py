"""Results for people to read: self-contained HTML pages, and tables for the terminal."""

from .evaluation import tables, write_report

__all__ = ["tables", "write_report"]

"""Results for people to read: self-contained HTML pages, and tables for the terminal."""

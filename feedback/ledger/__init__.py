"""The ledger: every scored payment and every label, in Parquet files that DuckDB queries."""

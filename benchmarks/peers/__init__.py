"""What Dubio is measured against."""

"""`dubio serve`: deciding a payment within its HTTP request."""

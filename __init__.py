"""Card fraud detection that knows when it does not know."""

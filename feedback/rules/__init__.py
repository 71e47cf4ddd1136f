"""Managing rules and lists: their versions, publishing, back-tests and suggestions."""

"""Shadow mode: comparing a shadow scorer's decisions with the live ones."""

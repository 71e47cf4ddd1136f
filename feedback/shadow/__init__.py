"""Setting a shadow's decisions beside the live ones."""

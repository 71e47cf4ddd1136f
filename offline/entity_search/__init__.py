"""Finding the entities whose profiles help, and the statistics of each that do."""

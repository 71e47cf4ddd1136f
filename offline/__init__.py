"""Work on history files, through the code that runs live."""

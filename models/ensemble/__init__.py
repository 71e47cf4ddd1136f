"""The deep ensemble: its networks, Monte Carlo dropout, uncertainty and calibration."""

"""Measures of detection, uncertainty and calibration, as functions of arrays."""

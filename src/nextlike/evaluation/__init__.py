"""Metrics, baselines, calibration and the fitting of the blend."""

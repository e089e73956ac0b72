"""Fitting, and the one fitted-model class."""

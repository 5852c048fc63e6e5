"""Incidents captured from a real control plane."""

"""Optimized layers and device capabilities: the only package that may use private torch APIs."""

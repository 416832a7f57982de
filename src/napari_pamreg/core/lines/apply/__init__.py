"""Turning a fit and raw frames into corrected pixels."""

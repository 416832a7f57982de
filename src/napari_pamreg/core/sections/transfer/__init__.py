"""Carrying points, outlines and images from one section onto another."""

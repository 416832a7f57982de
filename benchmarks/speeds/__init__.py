"""The parts of speed.py. Each takes the device and the folder of real images, and prints a table."""

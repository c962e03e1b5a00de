"""A program for each contestant, given a job's folder. `speed.py` runs each in its own process."""

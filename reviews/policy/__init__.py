"""Whether a call is let through, refused or put before people. `judge.py` has the order of the checks."""

"""Policy decides whether a call is allowed, denied or reviewed. `judge.py` has the order of the checks."""

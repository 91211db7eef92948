"""The operator itself, in NumPy alone. Read windows.py first, and then average.py."""

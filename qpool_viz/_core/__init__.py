"""Settings, rules, window geometry and arithmetic: all that decides an output."""

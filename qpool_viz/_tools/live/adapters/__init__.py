"""One module for each runtime. Only the worker process imports them.

An adapter takes a `Question` and returns the output as N, C, spatial. Whatever it raises is the
runtime's refusal.
"""

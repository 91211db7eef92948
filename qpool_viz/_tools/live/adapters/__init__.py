"""One module for each kind of model or interface. Only a child process imports them.

An adapter takes a `Question` and returns the output as N, C, spatial. Whatever it raises is the
runtime's refusal.
"""

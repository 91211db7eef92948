"""A case is one input with its layer and dialect. Here cases are made, saved and read."""

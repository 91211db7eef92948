"""The real runtimes, one to a module.

A runtime's module adds the conditions, limits and rule choices that only it uses. It lists its
dialects as `CURRENT`, and those from before and after an upstream change as `HISTORICAL`. Each
dialect gives only the rules in which it departs from the ideal. catalogue.py gathers them.
"""

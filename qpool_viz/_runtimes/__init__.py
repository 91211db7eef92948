"""The real runtimes, one to a module.

A runtime's module adds the conditions, limits and rule choices that only it uses, and states:

- `CURRENT`: its dialects. Each gives only the rules in which it departs from the ideal.
- `HISTORICAL`: its dialects from before and after an upstream change, if any.
- `ALIASES`: other names for its dialects, if any.
- `ORDER`: its place in lists of dialects.

catalogue.py finds the modules. What several runtimes share is in common/.
"""

from . import common as common  # first, since every runtime's module builds on it

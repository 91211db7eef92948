"""Python runs this as it starts in the browser, where it makes imports much quicker.

Each look at the notebook's folder is a round trip to the page, so look there last.
"""

import sys
from importlib.machinery import PathFinder


class InstalledFirst:
    @staticmethod
    def find_spec(name, path=None, target=None):
        return None if path else PathFinder.find_spec(name, [entry for entry in sys.path if entry])


sys.meta_path.insert(sys.meta_path.index(PathFinder), InstalledFirst)

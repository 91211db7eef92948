"""What several runtimes share. Importing it adds these names to the rules."""

from . import choices as choices
from . import float32 as float32
from . import limits as limits

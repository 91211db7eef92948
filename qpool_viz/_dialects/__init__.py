"""The rules in which runtimes differ, and each runtime as a choice of those rules."""

# These add the choices that several runtimes share, so they come before any runtime.
from . import accumulators as accumulators
from . import choices as choices
from . import float32 as float32
from . import limits as limits

"""The public tools. Each joins an analysis to its display, and loads when first used."""

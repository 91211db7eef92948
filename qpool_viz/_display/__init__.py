"""Pictures: one scene, drawn live in SVG, with matplotlib, or as an offline page."""

"""The parts of the static site. scripts/build_site.py puts them together."""

"""Get one runtime's result on another."""

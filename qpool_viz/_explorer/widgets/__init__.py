"""The live widget. channel.py describes how it talks to the browser."""

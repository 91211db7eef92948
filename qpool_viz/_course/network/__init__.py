"""The classifier of the lesson "Does it matter?", and its views."""

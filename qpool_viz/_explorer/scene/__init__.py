"""From settings to plain data that can be drawn. No drawing library is involved."""

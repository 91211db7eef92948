"""The tools. Each loads when it is first named, and nothing outside imports them but the CLI."""

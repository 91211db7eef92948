"""Questions about a pool: trace, compare, diagnose, check, rewrite and scan."""

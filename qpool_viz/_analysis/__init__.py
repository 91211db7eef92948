"""Questions about a pool, answered as plain results. Nothing here knows how they are shown."""

"""Each page of `docs/guides/` is followed from top to bottom, as its reader would follow it."""

"""The embedded service's files: telling when they are lost or damaged, and keeping room."""

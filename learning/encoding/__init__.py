"""Turns records into rows. docs/encoding.md is the specification."""

"""Experiments that test the guarantee on a dataset. They compute, and write nothing."""

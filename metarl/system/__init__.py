"""This process and its machine: resources, other ranks, time limits and users' code."""

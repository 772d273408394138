"""Reading runs and logs, of metarl and of other tools."""

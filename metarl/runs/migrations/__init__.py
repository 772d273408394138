"""The only code that knows the formats of older runs."""

"""The one boundary between an environment's spaces and the flat arrays that agents work on."""

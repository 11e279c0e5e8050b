"""JSON Lines files, plain or compressed."""

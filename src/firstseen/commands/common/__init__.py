"""What the commands that change an index share."""

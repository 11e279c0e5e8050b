"""`python -m firstseen` is the command line."""

from firstseen.cli import main

main()

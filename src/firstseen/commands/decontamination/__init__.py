"""Finding benchmark items inside training documents, as docs/decontamination.md defines it."""

"""The report of a decontamination: one HTML page that needs no other file and no network."""

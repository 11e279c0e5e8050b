"""Reading what the index records of a dataset: its files, decisions and names."""

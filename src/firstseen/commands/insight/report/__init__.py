"""The report on an index, as one offline page."""

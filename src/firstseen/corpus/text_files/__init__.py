"""What the formats of text share: going through plain bytes, and writing some of them."""

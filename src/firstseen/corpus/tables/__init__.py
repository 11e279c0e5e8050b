"""What all formats of Arrow record batches share: taking texts and labels, and editing rows."""

"""The rule: which of its candidates, if any, is a unit's match. Nothing else decides that."""

"""Outside services: streets, street imagery and the US Census."""

"""Search and traffic counts over surveys."""

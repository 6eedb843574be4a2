"""Tables and boundary files, read as people save them."""

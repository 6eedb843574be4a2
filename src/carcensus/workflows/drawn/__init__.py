"""The drawn street that `demo` surveys, and that tests use as ground truth."""

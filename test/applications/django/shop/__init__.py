"""Orders, and the kept views over them."""

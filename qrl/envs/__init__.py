"""Decision problems, and the protocols through which agents see them."""

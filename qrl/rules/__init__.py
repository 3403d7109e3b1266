"""Fixed rules, given the model. They stand where an agent would, and learn nothing."""

"""What a policy earns on fresh paths, how much more any could, and the Greeks."""

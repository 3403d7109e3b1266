"""What a hedge costs its seller, on fresh paths or on recorded ones."""

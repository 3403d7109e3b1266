"""Records and run folders. Nothing here imports torch."""

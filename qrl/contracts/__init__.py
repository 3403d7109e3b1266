"""What is owed on each date, and who may decide what."""

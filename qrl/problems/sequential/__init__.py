"""What the problems that are played a step at a time share."""

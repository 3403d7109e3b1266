"""What a run on a term sheet adds to the exercise problem."""

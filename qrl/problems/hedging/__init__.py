"""What to ask for an option, and how to hedge it. Start at runner.py."""

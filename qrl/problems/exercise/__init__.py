"""When to exercise an option. Start at runner.py."""

"""The command line: Typer to Hydra, and errors to exit codes."""

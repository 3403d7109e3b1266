"""One folder for each decision problem: its schema, env, runner, benchmark and plots."""

"""The forms in which agents see a problem, and the parts that envs are built from."""

"""Market models, one a file. A simulator knows no contract."""

"""The language of term sheets. A sheet is data, and nothing here needs torch."""

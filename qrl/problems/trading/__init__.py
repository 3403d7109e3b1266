"""What position to hold before each price change."""

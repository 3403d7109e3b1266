"""How fast to sell a block of shares."""

"""Where to quote a bid and an ask."""

"""Users' files: price histories, books, dividends and hedging logs. Nothing here imports torch."""

"""Long accuracy tables and timings, which are too slow or too noisy for the tests."""

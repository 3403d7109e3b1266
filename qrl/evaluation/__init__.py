"""What a frozen policy earns on fresh paths, and how much more any policy could."""

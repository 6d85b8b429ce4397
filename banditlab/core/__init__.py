"""What every layer shares: errors, checked settings, array storage and compilation."""

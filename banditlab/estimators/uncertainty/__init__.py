"""What can be asked for beyond a mean and its usual interval."""

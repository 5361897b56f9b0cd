"""The learned networks and their training. Only these modules need torch."""

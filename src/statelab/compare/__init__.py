"""Comparing strategies: what a conversation needs again, what a request keeps, and what it would cost."""

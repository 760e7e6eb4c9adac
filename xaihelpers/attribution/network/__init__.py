"""Feature attributions of dense networks."""

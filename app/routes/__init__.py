"""A route parses a request, calls a service and returns a schema."""

"""The server: routes call services, and services own the tables. Never imports torch."""

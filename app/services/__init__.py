"""What the server and the workers do to the database and the storage."""

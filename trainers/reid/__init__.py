"""Person re-identification: an embedding that ranks a gallery of unseen people."""

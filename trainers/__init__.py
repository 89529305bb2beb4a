"""The training engine and the model families. Knows nothing of HTTP, SQL or Celery.

The modules at this level import no torch, so that the server can use them.
"""

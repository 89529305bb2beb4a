"""The ways in which datasets store labels. The server imports these, so they import no torch."""

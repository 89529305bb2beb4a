"""Reads one cropped word or line: an image in, a string and a confidence out."""

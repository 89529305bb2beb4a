"""A trunk that turns an image into a feature map, and a head that makes an embedding of it."""

"""The networks. Names, shapes and order of parameters are those of the published weights."""

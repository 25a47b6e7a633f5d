"""`gpuvitals report`: a node or one of its GPUs, with what has happened to it."""

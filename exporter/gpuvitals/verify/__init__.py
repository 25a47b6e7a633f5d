"""`gpuvitals verify`: our readings beside those of nvidia-smi."""

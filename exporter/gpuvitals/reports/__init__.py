"""Reports that people hand over: one HTML file that needs nothing else, or JSON."""

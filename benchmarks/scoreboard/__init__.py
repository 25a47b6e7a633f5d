"""How often the verdict is right on programs that use real libraries, and whether advice pays."""

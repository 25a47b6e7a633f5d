"""How often the diagnosis names the cause of a tail that was planted in a program."""

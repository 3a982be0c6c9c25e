"""Reading a finished run: opening it, comparing it, holding it to gates, and exporting it."""

"""What to run: a job's settings, its file, and the methods that it names."""

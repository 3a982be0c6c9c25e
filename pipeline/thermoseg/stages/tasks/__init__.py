"""What runs on the workers: all that touches pixels. Nothing here needs pandas, so workers start sooner."""

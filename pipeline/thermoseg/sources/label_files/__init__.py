"""Outlines as labelling tools save them: reading them, finding their frames, and drafting them."""

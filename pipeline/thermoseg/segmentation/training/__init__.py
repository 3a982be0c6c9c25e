"""Training `pretrained`'s two networks on phantoms, and tuning them to a user's labels. It needs torch."""

"""What runs the shaders. `interface` says what a driver does, `current` holds the one in use, and `pool` its memory."""

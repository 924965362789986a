"""What runs the shaders."""

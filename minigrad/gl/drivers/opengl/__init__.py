"""OpenGL 4.3, through moderngl."""

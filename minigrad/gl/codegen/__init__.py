"""From calls to GLSL and launches. It imports no driver."""

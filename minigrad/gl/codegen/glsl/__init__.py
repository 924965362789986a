"""Reading and editing GLSL. Every edit works on the tokens of `tokens.py`, and none needs a driver."""

"""Many calls as one shader, in which an invocation computes a whole row: an element, a small vector or a long line.

sharing.py chooses what a row is, terms.py finds what one row computes, and shader.py writes that as GLSL.
"""

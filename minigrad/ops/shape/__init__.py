"""Views, joins and writes in place."""

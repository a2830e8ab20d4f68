"""Magics, widgets and the HTML export. Nothing is imported here: each module loads on use."""

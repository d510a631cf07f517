"""Pictures of results. Each verb has its panels, which a file sets in a grid and a page lets flow.

Importing this package imports matplotlib, so import it only to draw.
"""

"""Read files and frames as tables of text, and write results.

`reading.SOURCES` lists the places that data can come from, and `formats.registry.FORMATS` the formats of a file.
"""

"""The HTTP server: parse, call the library, answer. It needs the `serve` extra."""

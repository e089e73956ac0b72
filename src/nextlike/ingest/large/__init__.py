"""Logs of more than one piece: sorted on disk, and mapped into memory."""

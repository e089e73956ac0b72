"""The model file: its schema, migrations and lock."""

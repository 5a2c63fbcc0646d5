"""File formats, and finding the table in a file."""

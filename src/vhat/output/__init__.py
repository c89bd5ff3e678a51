"""Tables as text, HTML and files."""

"""Mail: its format, the way out, and the mail that staff get."""

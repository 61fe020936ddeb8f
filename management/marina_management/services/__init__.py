"""What an operator can do and see. The API and the dashboard are thin faces on these."""

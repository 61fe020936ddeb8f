"""What the server and the offline runner share. It imports no database and no Ray."""

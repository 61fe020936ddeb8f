"""Case data as people give it on the command line and in files, and as it is shown to them."""

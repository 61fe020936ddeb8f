import sys

if not sys.flags.safe_path:
    del sys.path[0]  # the working folder, which `python -m` has put there

from marina.cli.main import main

main()

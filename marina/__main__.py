from marina.cli import main

main()

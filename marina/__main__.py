from marina.cli.main import main

main()

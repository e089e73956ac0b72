from nextlike.cli import main

main()

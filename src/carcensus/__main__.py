from carcensus.cli.main import main

main()

from cotenant.cli.main import main

main()

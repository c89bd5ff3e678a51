from vhat.cli.app import main

main()

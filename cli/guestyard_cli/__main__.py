from guestyard_cli.main import main

main()

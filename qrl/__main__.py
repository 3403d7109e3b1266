from qrl.cli.app import main

main()

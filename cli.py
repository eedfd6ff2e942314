from hmsched.cli import main

main()

"""`python -m hmsched`."""

from hmsched.cli import main

main()

from kgaa.cli import main

main(prog_name="kgaa")

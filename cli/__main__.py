from unlearnd.cli.main import main

main(prog_name="unlearnd")

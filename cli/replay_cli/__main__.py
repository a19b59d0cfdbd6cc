from replay_cli.main import main

main(prog_name="replay")

from pla_dagster.cli.main import main

if __name__ == "__main__":
    main(prog_name="pla")

from secondkey_server import imports


def main() -> None:
    imports.keep_apart()
    from config import cli

    cli.main()

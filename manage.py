#!/usr/bin/env python
from secondkey_server.cli import main

if __name__ == "__main__":
    main()

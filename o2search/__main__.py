import sys

from o2search.cli import main

if __name__ == "__main__":
    sys.exit(main())

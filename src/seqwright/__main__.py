import sys

from seqwright.cli import main

sys.exit(main())

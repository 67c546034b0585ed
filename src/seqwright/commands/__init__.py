"""Each module does the work of one command, for the native command line and for other tools' programs alike.

Results go to standard output, and everything else to standard error.
"""

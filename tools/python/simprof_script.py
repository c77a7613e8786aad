"""What simprof script runs. Its place beside the package makes Python import that very copy."""
import sys

if __name__ == "__main__":
    if sys.hexversion < 0x030900F0:
        print("simprof: script needs Python 3.9 or later; set SIMPROF_PYTHON", file=sys.stderr)
        sys.exit(125)
    sys.dont_write_bytecode = True  # into an installation
    from simprof._script import main
    sys.exit(main(*sys.argv[1:]))

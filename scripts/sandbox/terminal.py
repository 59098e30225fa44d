"""Runs a command on a pseudo-terminal, and prints the screen that it leaves.

Arguments: ENVIRONMENT_JSON TYPED COMMAND...
"""

import json
import os
import subprocess
import sys
import termios
from contextlib import suppress

import pyte

ROWS, COLUMNS = 100, 220


def main() -> int:
    environment, command = json.loads(sys.argv[1]) | {"TERM": "xterm"}, sys.argv[3:]
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (ROWS, COLUMNS))
    os.write(ours, sys.argv[2].encode())
    screen = pyte.Screen(COLUMNS, ROWS)
    stream = pyte.ByteStream(screen)
    with subprocess.Popen(command, env=environment, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        with suppress(OSError):  # How Linux says that the other end has closed.
            while data := os.read(ours, 65536):
                stream.feed(data)
    print("\n".join(line.rstrip() for line in screen.display).rstrip())
    return process.returncode


sys.exit(main())

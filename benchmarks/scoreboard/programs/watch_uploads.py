"""Hands uploads to a pool as they trickle in. The pool is idle most of the time."""

import io
import subprocess

import options
from meter import Meter
from PIL import Image

# Another process announces the uploads, as inotifywait would.
ANNOUNCER = "while echo medium.jpg; do sleep 0.125; done"


def convert(path):
    output = io.BytesIO()
    Image.open(path).resize((512, 384)).save(output, "JPEG")
    return output.tell()


def main():
    meter = Meter()
    command = ["sh", "-c", ANNOUNCER]
    with (
        options.executor(options.parse()) as pool,
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as announcer,
    ):
        for line in announcer.stdout:
            pool.submit(convert, line.strip())
            if not meter.count():
                break
        announcer.terminate()


if __name__ == "__main__":
    main()

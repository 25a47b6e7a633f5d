"""Two processes send mail from a multiprocessing queue. There is no objective.

Every 4 s a newsletter adds 24 messages at once, which wait up to 130 ms in `outbox`.
"""

import multiprocessing
import time

import planted

import gpuvitals


def send_mail(outbox, send):
    while True:
        item, _address = outbox.get()
        with send.time():
            time.sleep(0.01)
        item.end()


def main():
    pipe = gpuvitals.Pipeline("mail")
    compose, send = pipe.stage("compose"), pipe.stage("send", workers=1)
    outbox = pipe.queue("outbox", multiprocessing.Queue(500), producer="compose", consumer="send")
    for _ in range(2):
        multiprocessing.Process(target=send_mail, args=(outbox, send), daemon=True).start()
    for number in planted.arrivals(80):
        for place in range(24 if number % 320 == 0 else 1):
            item = pipe.begin()
            with compose.time():
                address = f"reader-{number}-{place}@example.com"
            outbox.put((item, address))
            # The workers cannot share a count, so this one is early by the length of the wait.
            planted.note(place >= 12)


if __name__ == "__main__":
    main()

"""Each process takes every nth row, and each of its threads sends over one connection."""

import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from itertools import islice

import mailing
from mailing import job


def send_share(index: int) -> None:
    rows = islice(mailing.rows(), index, None, job.processes)
    reading = threading.Lock()

    def next_row() -> mailing.Row | None:
        with reading:
            return next(rows, None)

    def loop() -> None:
        while row := next_row():
            mailing.send(row, mailing.compose(row))

    with ThreadPoolExecutor(job.threads) as pool:
        for thread in [pool.submit(loop) for _ in range(job.threads)]:
            thread.result()


if __name__ == "__main__":
    with ProcessPoolExecutor(job.processes) as processes:
        list(processes.map(send_share, range(job.processes)))

"""One of the workers that the first one starts."""

import asyncio
import os
import pickle
import shutil
import socket
import sys

from tritone_common.process.running import on_hangup, run_loop, stop_on_signals
from tritone_gateway import logs
from tritone_gateway.settings import StartError
from tritone_gateway.workers.team import Orders
from tritone_gateway.workers.worker import Worker


async def serve(worker: Worker, orders: Orders) -> None:
    stop, loop = stop_on_signals(), asyncio.get_running_loop()

    def orphaned() -> None:
        """Standard input ends only when the first worker has been killed."""
        shutil.rmtree(orders.place.folder, ignore_errors=True)
        os._exit(1)

    loop.add_reader(sys.stdin, orphaned)
    await worker.serve(stop)


def main() -> None:
    orders: Orders = pickle.load(sys.stdin.buffer)
    logs.configure(orders.settings.log_level)
    try:
        worker = Worker(orders.settings, socket.socket(fileno=orders.listener), orders.place)
    except StartError as error:
        logs.warning("worker not started", worker=orders.place.number, reason=str(error))
        sys.exit(1)
    on_hangup(worker.service.keys.reload)
    run_loop(serve(worker, orders))


if __name__ == "__main__":
    main()

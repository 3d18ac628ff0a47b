"""Run the `dask` command in a process that can connect and bind only to the loopback address."""

import sys


def reject_non_loopback_address(event, args):
    if event in ("socket.connect", "socket.bind") and isinstance(args[1], tuple) and args[1][0] != "127.0.0.1":
        raise OSError(f"{event} to {args[1]} is not on loopback")


if __name__ == "__main__":
    sys.addaudithook(reject_non_loopback_address)  # Dask may connect to a public address to find its own
    from dask.__main__ import main

    main()

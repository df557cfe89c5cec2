"""A Dask scheduler that someone else started."""

import argparse
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from dhmd_dask._version import PACKAGE
from dhmd_dask.cli import _options, _values
from dhmd_dask.errors import InputError

if TYPE_CHECKING:
    from distributed import Client, Security

ADDRESS_VARIABLE = "DASK_SCHEDULER_ADDRESS"
OPTIONS = ("min_workers", "wait", "tls_ca_file", "tls_cert", "tls_key")

_SECONDS_FOR_WORKERS = 600


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("running cluster")
    group.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help=f"use this Dask scheduler, and start no cluster (default: ${ADDRESS_VARIABLE})",
    )
    group.add_argument(
        "--min-workers", type=_values.positive, metavar="N", help="start once N have joined (1)"
    )
    group.add_argument(
        "--wait",
        type=_values.positive,
        metavar="SECONDS",
        help=f"for the scheduler (30), and then for its workers ({_SECONDS_FOR_WORKERS})",
    )
    for flag, meaning in (
        ("--tls-ca-file", "the certificate authority"),
        ("--tls-cert", "this client's certificate"),
        ("--tls-key", "its private key"),
    ):
        group.add_argument(
            flag, type=_file, metavar="PEM", help=f"{meaning} (default: from Dask's configuration)"
        )


@dataclass(frozen=True)
class Scheduler:
    address: str
    quiet: bool = False
    min_workers: int | None = None
    wait: int | None = None
    tls_ca_file: str | None = None
    tls_cert: str | None = None
    tls_key: str | None = None

    memory_remedy = "give each more memory or fewer threads, and read their logs"

    @classmethod
    def at(cls, address: str, args: argparse.Namespace) -> Self:
        return cls(
            address, _options.is_quiet(args), **{name: getattr(args, name) for name in OPTIONS}
        )

    @contextmanager
    def client(self) -> Iterator[Client]:
        """A client whose cluster has workers, and the same `dhmd-dask` as this process."""
        from concurrent.futures import CancelledError

        import dask.config
        from distributed.comm.core import CommClosedError
        from distributed.scheduler import NoWorkerError

        # Once a client has given up on its scheduler, Dask would carry on with our own threads.
        with dask.config.set(scheduler="distributed"), self._connect() as client:
            try:
                self._wait_for_workers(client)
                _require_package(client)
                yield client
            except NoWorkerError as error:
                raise TimeoutError(f"{self.address} has lost all its workers") from error
            except Exception as error:
                is_cut_off = isinstance(error, CancelledError | CommClosedError)
                if client.status == "running" and not is_cut_off:
                    raise
                raise ConnectionError(
                    f"lost the scheduler at {self.address}, or it cancelled the work"
                ) from error

    def _connect(self) -> Client:
        import asyncio

        from distributed import Client
        from distributed.comm.core import connect

        if not self.address:  # Dask would start a cluster of its own, open to the network.
            raise InputError("--scheduler is empty; give an address such as tcp://HOST:8786")
        security = self._security()
        scheme = "tls://" if security.require_encryption else "tcp://"
        address = self.address if "://" in self.address else scheme + self.address
        if security.require_encryption and address.startswith("tcp://"):
            raise InputError(f"TLS is asked for, but {address} is not encrypted; use tls://")
        if address.startswith("tls://") and not _has_certificates(security):
            raise InputError(
                f"{address} needs certificates; pass --tls-ca-file, --tls-cert and --tls-key, "
                "or set distributed.comm.tls in Dask's configuration"
            )

        # Given our timeout, a client would take as long to give up on a scheduler that it lost.
        async def knock() -> None:
            comm = await connect(address, self.wait, **security.get_connection_args("client"))
            await comm.close()

        try:
            asyncio.run(knock())
            return Client(address, security=security)
        except (OSError, ValueError) as error:
            raise InputError(
                f"cannot reach a Dask scheduler at {address}; {_remedy(error, address)}"
            ) from error

    def _security(self) -> Security:
        from distributed import Security

        files = {
            "tls_ca_file": self.tls_ca_file,
            "tls_client_cert": self.tls_cert,
            "tls_client_key": self.tls_key,
        }
        # Whatever is not given comes from Dask's configuration.
        return Security(**{name: path for name, path in files.items() if path})

    def _wait_for_workers(self, client: Client) -> None:
        wanted, seconds = self.min_workers or 1, self.wait or _SECONDS_FOR_WORKERS
        present = len(client.nthreads())
        if present >= wanted:
            return
        if not self.quiet:
            print(f"waiting up to {seconds} s for workers: {present} of {wanted} here", flush=True)
        # An adaptive cluster starts no worker until it has a task.
        demand = client.submit(os.getpid, pure=False)
        try:
            client.wait_for_workers(wanted, timeout=seconds)
        except TimeoutError:
            raise TimeoutError(
                f"{len(client.nthreads())} of {wanted} workers joined {self.address} in "
                f"{seconds} s; check that they start and can reach it, or raise --wait"
            ) from None
        finally:
            demand.release()


def _require_package(client: Client) -> None:
    """The scheduler needs it too, as it unpickles the graph."""
    from importlib.metadata import version  # Ours would not unpickle where the package is absent.

    ours = version(PACKAGE)
    found: dict[str, object] = {}
    try:
        found["the scheduler"] = client.run_on_scheduler(version, PACKAGE)
    except ImportError as error:
        found["the scheduler"] = error
    answers = client.run(version, PACKAGE, on_error="return")
    # A worker that left in the meantime answers with an OSError, and does no harm.
    found |= {f"worker {at}": got for at, got in answers.items() if not isinstance(got, OSError)}
    if wrong := [where for where, theirs in found.items() if theirs != ours]:
        theirs = found[wrong[0]]
        has = f"has {PACKAGE} {theirs}" if isinstance(theirs, str) else f"lacks {PACKAGE}"
        others = f" (and {len(wrong) - 1} more differ)" if wrong[1:] else ""
        raise InputError(
            f"{wrong[0]} {has}{others}, and this command is version {ours}; "
            "install that version on the scheduler and on every worker"
        )


def _has_certificates(security: Security) -> bool:
    try:
        return security.get_connection_args("client")["ssl_context"] is not None
    except OSError as error:
        raise InputError(
            f"cannot load the TLS files ({error}); "
            "check that they are PEM, and that the key is the certificate's"
        ) from error


def _remedy(error: BaseException, address: str) -> str:
    import ssl

    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLError):
        cause = cause.__cause__ or cause.__context__
    if cause:
        return f"TLS failed ({cause}); check the certificates"
    also = "the certificates" if address.startswith("tls://") else "whether it needs tls://"
    return f"check its address, and {also}"


def _file(text: str) -> str:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"{text!r} is not a file")
    return text

"""A PostgreSQL cluster of the tests' own, on loopback, in a time zone that is far from UTC."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pytest

PASSWORD = "tiger7Lily42"
_NUMBERS = count()


@dataclass
class Postgres:
    """One database. `run` goes through psql, which shares nothing with the driver under test."""

    programs: Path
    port: int
    name: str = "postgres"

    @property
    def url(self):
        return f"postgresql://shop:{PASSWORD}@127.0.0.1:{self.port}/{self.name}"

    def run(self, sql, check=True):
        command = [self.programs / "psql", "-XqAt", "--set=ON_ERROR_STOP=1", self.url]
        done = subprocess.run(command, input=sql, capture_output=True, text=True, check=False)
        assert not (check and done.returncode), done.stderr
        return done.stdout.strip()

    def load(self, table, columns, frame):
        self.run(f"CREATE TABLE {table} ({columns});")
        self.append(table, frame)

    def append(self, table, frame):
        self.run(f"COPY {table} FROM STDIN CSV HEADER;\n{frame.write_csv()}\\.\n")


def _programs():
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
    if found[0] is None:
        absent = pytest.fail if os.environ.get("RECOEVAL_TEST_POSTGRES") else pytest.skip
        absent("PostgreSQL is not installed; Debian and conda-forge have it")
    return Path(found[0]).resolve().parent


@pytest.fixture(scope="session")
def postgres_cluster():
    programs = _programs()
    with socket.create_server(("127.0.0.1", 0)) as free:
        cluster = Postgres(programs, free.getsockname()[1])
    # Not under pytest's folder, which only its owner may enter: PostgreSQL refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        owner = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if os.geteuid() == 0:
            shutil.chown(folder, "postgres")
            owner["user"] = "postgres"
        Path(folder, "password").write_text(PASSWORD)
        options = "-D data -U shop --pwfile=password -A scram-sha-256 -E UTF8 --no-locale --no-sync"
        subprocess.run([programs / "initdb", *options.split()], check=True, **owner)
        settings = ["unix_socket_directories=", "fsync=off", "timezone=Pacific/Auckland"]
        command = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(cluster.port)]
        with subprocess.Popen([*command, *(f"--{own}" for own in settings)], **owner) as server:
            try:
                while not cluster.run("SELECT 1", check=False):
                    assert server.poll() is None, "PostgreSQL did not start"
                    time.sleep(0.1)
                yield cluster
            finally:
                server.send_signal(signal.SIGINT)


@pytest.fixture
def postgres(postgres_cluster):
    """An empty database."""
    name = f"shop{next(_NUMBERS)}"
    postgres_cluster.run(f"CREATE DATABASE {name}")
    return Postgres(postgres_cluster.programs, postgres_cluster.port, name)

"""A real PostgreSQL on loopback, and a proxy in front of it that can break connections."""

import atexit
import contextlib
import glob
import itertools
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import threading
from functools import cache
from pathlib import Path

import psycopg

from tests.support.environment import free_port, lacking

PASSWORD = "s3cret-pa55"
_numbers = itertools.count()


class Server:
    """It ends with this process. With `copy_of`, it starts from a backup of that one, as a standby that takes over."""

    def __init__(self, copy_of=None, certificate=None):
        # Debian keeps the server's programs off the PATH.
        initdb = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
        programs = Path(initdb or lacking("PostgreSQL")).resolve().parent
        folder, self.port = Path(tempfile.mkdtemp(prefix="flowless-postgres-")), free_port()
        (folder / "password").write_text(PASSWORD)
        if certificate:
            shutil.copy(certificate, folder / "tls.pem")
            Path(shutil.copy(certificate.with_suffix(".key"), folder / "tls.key")).chmod(0o600)
        options = {"cwd": folder, "check": True, "stdout": subprocess.DEVNULL}
        # The server refuses to run as root.
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            options.update(user=nobody.pw_uid, group=nobody.pw_gid, extra_groups=[])
            for path in (folder, *folder.iterdir()):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)

        def run(program, *args):
            subprocess.run([programs / program, "-D", folder / "data", *args], **options)

        def stop():
            run("pg_ctl", "-m", "immediate", "stop")
            shutil.rmtree(folder)

        if copy_of:
            source = f"host=127.0.0.1 port={copy_of.port} user=app password={PASSWORD}"
            run("pg_basebackup", "-d", source, "-c", "fast", "-N")
        else:
            run("initdb", "-U", "app", "--pwfile=password", "-Ascram-sha-256", "-EUTF8", "--no-locale", "-N")
        settings = f"-p {self.port} -h 127.0.0.1 -F -c unix_socket_directories= -c timezone=Europe/Berlin"
        if certificate:
            settings += f" -l -c ssl_cert_file={folder}/tls.pem -c ssl_key_file={folder}/tls.key"
        run("pg_ctl", "-w", "-l", folder / "log", "-o", settings, "start")
        atexit.register(stop)


_shared_server = cache(Server)


class Database:
    """An empty database, by default in a server that all tests share."""

    def __init__(self, server=None):
        self.port, self.name = (server or _shared_server()).port, "postgres"
        name = f"test_{next(_numbers)}"
        self.query(f"CREATE DATABASE {name}")
        self.name = name

    def dsn(self, port=None, password=PASSWORD):
        return f"postgres://app:{password}@127.0.0.1:{port or self.port}/{self.name}?sslmode=disable&gssencmode=disable"

    def query(self, text, port=None):
        with psycopg.connect(self.dsn(port), autocommit=True) as connection:
            cursor = connection.execute(text)
            return cursor.fetchall() if cursor.description else None

    def drop_connections(self):
        self.query(
            "SELECT pg_terminate_backend(pid, 2000) FROM pg_stat_activity"
            " WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )


class Proxy:
    """While `down`, it hangs up on everyone. `cut(text)` ends the next connection that sends the text.

    `meanwhile` is called first, while the client waits for its answer.
    """

    def __init__(self, port):
        self.down = False
        self.target = port
        self._cut = None
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self, text, *, delivered, stay_down=False, meanwhile=lambda: None):
        self._cut = text.encode(), delivered, stay_down, meanwhile

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _hang_up(self._listener)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = socket.create_connection(("127.0.0.1", self.target))
                for end in (client, server):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                for ends in ((client, server, True), (server, client, False)):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, target, from_client):
        with contextlib.suppress(OSError):
            while (data := source.recv(1 << 16)) and not self.down:
                if from_client and self._cut and self._cut[0] in data:
                    (_, delivered, self.down, meanwhile), self._cut = self._cut, None
                    meanwhile()
                    _hang_up(source)
                    if delivered:
                        # The other direction ends the connection, once the server has answered.
                        target.sendall(data)
                        return
                    break
                target.sendall(data)
        _hang_up(source)
        _hang_up(target)


def _hang_up(end):
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
    end.close()

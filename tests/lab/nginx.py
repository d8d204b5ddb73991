# SPDX-License-Identifier: BSD-2-Clause
"""A real web server in a lab host."""

from .host import Host

CONFIG = """\
daemon off;
master_process off;
error_log stderr warn;
pid {folder}/pid;
worker_rlimit_nofile 8192;
events {{ worker_connections 4096; }}
http {{
    access_log off;
    keepalive_requests 1000000000;
    keepalive_timeout 1h;
    client_header_timeout 1h;
    client_max_body_size 0;
    client_body_temp_path {folder}/body;
    proxy_temp_path {folder}/proxy;
    fastcgi_temp_path {folder}/fastcgi;
    uwsgi_temp_path {folder}/uwsgi;
    scgi_temp_path {folder}/scgi;
    server {{
        listen {port} backlog=4096;
        listen [::]:{port} backlog=4096;
        root {folder}/files;
        location = / {{ return 200 "{name}\\n"; }}
        location = /peer {{ return 200 "$remote_addr\\n"; }}
        {extra}
    }}
}}
"""


class Nginx:
    """One process that serves all of a host's addresses, and listens once this returns.

    `/` answers with the name, by default the host's; `/peer` with the client's address; any other
    path with a file from the folder `files`. `extra` goes into the server block.
    """

    def __init__(self, host: Host, port: int = 8080, name: str = "", extra: str = "") -> None:
        self.host = host
        self.port = port
        self.name = name or host.name
        folder = host.folder / f"nginx-{port}"
        self.files = folder / "files"
        self.files.mkdir(parents=True, exist_ok=True)
        self._config = folder / "nginx.conf"
        self._config.write_text(
            CONFIG.format(folder=folder, port=port, name=self.name, extra=extra)
        )
        self.start()

    def start(self) -> None:
        self.process = self.host.spawn("nginx", "-e", "stderr", "-c", self._config)
        self.process.wait_until(lambda: self.host.listening(self.port), "nginx to listen")

    def stop(self) -> None:
        self.process.kill()

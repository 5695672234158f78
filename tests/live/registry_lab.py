"""An npm registry on loopback, from which OpenClaw can install a plugin that was packed earlier."""

import base64
import hashlib
import json
import tarfile
import threading
import urllib.parse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def serve(tarball):
    """Returns the registry's address."""
    data = tarball.read_bytes()
    with tarfile.open(tarball) as archive:
        package = json.load(archive.extractfile("package/package.json"))

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_GET(self):
            body = files.get(urllib.parse.unquote(self.path))
            self.send_response(200 if body else 404)
            self.end_headers()
            self.wfile.write(body or b"{}")

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    url = f"http://127.0.0.1:{server.server_address[1]}"
    digest = base64.b64encode(hashlib.sha512(data).digest()).decode()
    package["dist"] = {"tarball": f"{url}/{tarball.name}", "integrity": f"sha512-{digest}"}
    name, version = package["name"], package["version"]
    about = {"name": name, "dist-tags": {"latest": version}, "versions": {version: package}}
    files = {f"/{name}": json.dumps(about).encode(), f"/{tarball.name}": data}
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return url

"""An npm registry on loopback, for packages that were packed earlier."""

import base64
import hashlib
import json
import tarfile
import threading
import urllib.parse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def serve(*tarballs):
    """Returns the registry's address. The last version of a package is its latest."""
    files, packages = {}, {}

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
    for tarball in tarballs:
        data = files[f"/{tarball.name}"] = tarball.read_bytes()
        with tarfile.open(tarball) as archive:
            package = json.load(archive.extractfile("package/package.json"))
        digest = base64.b64encode(hashlib.sha512(data).digest()).decode()
        package["dist"] = {"tarball": f"{url}/{tarball.name}", "integrity": f"sha512-{digest}"}
        name, version = package["name"], package["version"]
        about = packages.setdefault(name, {"name": name, "versions": {}})
        about["versions"][version], about["dist-tags"] = package, {"latest": version}
        files[f"/{name}"] = json.dumps(about).encode()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return url

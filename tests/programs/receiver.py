"""A hook's address. It checks each signature with the Standard Webhooks recipe, and answers as the path says."""

import base64
import hmac
import http.server
import json
import pathlib
import sys
import time


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        key = base64.b64decode(pathlib.Path(sys.argv[1]).read_text().removeprefix("whsec_"))
        signed = f"{self.headers['webhook-id']}.{self.headers['webhook-timestamp']}.".encode() + body
        is_signed = (
            self.headers["webhook-signature"] == "v1," + base64.b64encode(hmac.digest(key, signed, "sha256")).decode()
        )
        order = json.loads(body)["message"]
        time.sleep(30 if order == "hang" else 0)
        self.send_response(401 if not is_signed else 307 if order == "redirect" else 200)
        self.send_header("location", "/")
        self.end_headers()
        self.wfile.write(json.dumps({"message": order.upper()}).encode())

    def log_message(self, *_):
        pass


server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()

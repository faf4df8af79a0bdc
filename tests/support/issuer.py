"""An OAuth server on loopback. Its tokens are unsigned JWTs, which Kafka's own validator takes."""

import base64
import json
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote_plus

CLIENT, SECRET = "app:1", "PRIVATE s3cret+/%:é"


def _encode(part):
    return base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=")


class Issuer:
    """Set `answer` to a status and a body to give that instead, and clear `awake` to stall it."""

    def __init__(self, lifetime=3600, keystore=None):
        self.lifetime = lifetime
        self.tokens = []
        self.requests = 0
        self.answer = None
        self.awake = threading.Event()
        self.awake.set()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        if keystore:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(keystore)
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' * bool(keystore)}://127.0.0.1:{self._server.server_port}/token"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.awake.set()
        self._server.shutdown()
        self._server.server_close()

    def _grant(self, authorization, form):
        login = base64.b64decode(authorization.removeprefix("Basic ")).decode()
        if [unquote_plus(part) for part in login.split(":")] != [CLIENT, SECRET]:
            return 401, json.dumps({"error": "invalid_client", "error_description": login})
        if form["grant_type"] != "client_credentials":
            return 400, json.dumps({"error": "unsupported_grant_type"})
        now = time.time()
        claims = {"sub": "app", "iat": now, "exp": now + self.lifetime}
        claims["scope"] = form.get("scope", "nothing").split()
        self.tokens.append(token := f"{_encode({'alg': 'none'})}.{_encode(claims)}.")
        return 200, json.dumps({"access_token": token, "expires_in": str(self.lifetime)})

    def _handler(issuer):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                issuer.requests += 1
                issuer.awake.wait()
                form = parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode())
                status, body = issuer.answer or issuer._grant(
                    self.headers["Authorization"], dict(form)
                )
                self.send_response(status)
                self.send_header("Location", "/elsewhere")
                self.end_headers()
                self.wfile.write(body.encode())

            def log_message(self, *_):
                pass

        return Handler

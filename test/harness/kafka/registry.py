"""A double of Confluent's schema registry: the requests that pg_kept_kafka and Confluent's client make.

It gives equal schemas one id, as the real one does, and checks no compatibility.
"""

import base64
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

Answer = tuple[int, Any]


def _error(code: int, message: str) -> Answer:
    return int(str(code)[:3]), {"error_code": code, "message": message}


class Registry:
    def __init__(self, login: str | None = None, certificate: Path | None = None) -> None:
        """`login` is "user:password", and `certificate` a PEM file that also has the key."""
        self.schemas: list[dict[str, Any]] = []
        self.subjects: dict[str, list[int]] = {}
        self.down = False
        self.login = login
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def __enter__(self) -> "Registry":
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def register(self, subject: str, schema: Any, **more: Any) -> int:
        entry = {"schema": json.dumps(schema, sort_keys=True), **{name: item for name, item in more.items() if item}}
        with self._lock:
            if entry not in self.schemas:
                self.schemas.append(entry)
            number = self.schemas.index(entry) + 1
            if number not in self.subjects.setdefault(subject, []):
                self.subjects[subject].append(number)
        return number

    def latest(self, subject: str) -> Any:
        return json.loads(self.schemas[self.subjects[subject][-1] - 1]["schema"])

    def _version(self, subject: str, version: str) -> Answer:
        if subject not in self.subjects:
            return _error(40401, f"Subject '{subject}' not found.")
        ids = self.subjects[subject]
        number = len(ids) if version in ("latest", "-1") else int(version)
        if not 1 <= number <= len(ids):
            return _error(40402, f"Version {number} not found.")
        return 200, {"subject": subject, "version": number, "id": ids[number - 1], **self.schemas[ids[number - 1] - 1]}

    def _answer(self, path: list[str], body: Any, authorization: str | None) -> Answer:
        if self.down:
            return _error(50001, "Error in the backend data store")
        if self.login and authorization != "Basic " + base64.b64encode(self.login.encode()).decode():
            return _error(401, "Unauthorized")
        match path:
            case ["schemas", "ids", number]:
                known = 1 <= int(number) <= len(self.schemas)
                return (200, self.schemas[int(number) - 1]) if known else _error(40403, "Schema not found")
            case ["subjects", subject, "versions", version]:
                return self._version(subject, version)
            case ["subjects", subject, "versions"] if body:
                schema = json.loads(body["schema"])
                return 200, {"id": self.register(subject, schema, references=body.get("references"))}
        return _error(404, "HTTP 404 Not Found")

    def _handler(self) -> type[BaseHTTPRequestHandler]:
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                path = [unquote(part) for part in urlsplit(self.path).path.strip("/").split("/")]
                status, result = answer(path, json.loads(sent or "null"), self.headers.get("Authorization"))
                self.send_response(status)
                self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
                body = json.dumps(result).encode()
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            do_POST = do_GET

            def log_message(self, *_: Any) -> None:
                pass

        return Handler

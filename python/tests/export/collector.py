"""A collector on loopback that a test can make slow or unwilling."""

import functools
import gzip
import math
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as service

PROTOBUF = "application/x-protobuf"


def plain(value):
    match value.WhichOneof("value"):
        case None:
            return None
        case "array_value":
            return [plain(element) for element in value.array_value.values]
        case "kvlist_value":
            return attributes(value.kvlist_value.values)
        case scalar:
            return getattr(value, scalar)


def attributes(pairs):
    return {pair.key: plain(pair.value) for pair in pairs}


def records_of(body):
    return [
        attributes(logs.resource.attributes)
        | attributes(record.attributes)
        | {"text": plain(record.body), "time": record.time_unix_nano, "severity": record.severity_number}
        | {"dropped": record.dropped_attributes_count}
        for logs in service.ExportLogsServiceRequest.FromString(body).resource_logs
        for scope in logs.scope_logs
        for record in scope.log_records
    ]


@dataclass
class Answer:
    status: int = 200
    rejected: int = 0
    retry_after: str | None = None
    page: bytes | None = None
    location: str | None = None


@dataclass
class Request:
    path: str
    headers: object
    body: bytes
    time: float

    @functools.cached_property
    def records(self):
        return records_of(self.body)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_CONNECT(self):
        self.server.requests.append(Request(self.path, self.headers, b"", time.monotonic()))
        self.send_error(403)

    def do_POST(self):
        if int(self.headers["Content-Length"]) > self.server.largest_read:
            return self.send_error(413)
        body = self.rfile.read(int(self.headers["Content-Length"]))
        body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
        request = Request(self.path, self.headers, body, time.monotonic())
        self.server.requests.append(request)
        answer = self.server.answer(request)
        if answer is None:
            self.close_connection = True
            return
        response = service.ExportLogsServiceResponse()
        if answer.rejected:
            response.partial_success.rejected_log_records = answer.rejected
            response.partial_success.error_message = "too old"
        if answer.status == 200 and not answer.page:
            self.server.taken += request.records[answer.rejected :]
        body = answer.page or response.SerializeToString()
        self.send_response(answer.status)
        self.send_header("Content-Type", "text/html" if answer.page else PROTOBUF)
        self.send_header("Content-Length", str(len(body)))
        if answer.retry_after:
            self.send_header("Retry-After", answer.retry_after)
        if answer.location:
            self.send_header("Location", answer.location)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Collector(ThreadingHTTPServer):
    """`answer` takes each request. Where it returns None, the connection is closed with no answer."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.taken, self.has_ended = [], [], threading.Event()
        self.answer = lambda _: Answer()
        # A larger request gets 413 with its body unread, and its connection is closed.
        self.largest_read = math.inf

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.has_ended.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A sender that has given up is no fault."""

    def answer_first_with(self, *answers):
        left = list(answers)
        self.answer = lambda _: left.pop(0) if left else Answer()

    def never_answer(self, _):
        self.has_ended.wait()

    def of_kind(self, kind):
        return [record for record in self.taken if record["gpulog.event"] == kind]

    def texts(self):
        return [record["text"] for record in self.of_kind("message")]


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)

"""OpenTelemetry, from a Logger, `gpulog run`, Python and `gpulog dump`."""

import base64
import importlib.util
import os
import re
import socket
import ssl
import subprocess
import threading
import time
from pathlib import Path

import pytest
import trustme
from collector import Answer, Collector, wait_for

INFO, WARN, ERROR = 9, 13, 17
FIXTURES = Path(__file__).parents[3] / "host-drain/cli/tests/fixtures"
RUN = ["gpulog", "run", "--otlp"]
HELLO = """
import tinycuda
tinycuda.launch("hello", 7)
tinycuda.synchronize()
"""


def counted(messages):
    return [f"n = {n}" for n in range(messages)]


def has(record, wanted):
    assert {name: record.get(name) for name in wanted} == wanted


@pytest.fixture
def closed_port():
    """It is bound, so that nothing else can take it, and refuses every connection."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{holder.getsockname()[1]}"


@pytest.fixture
def sending(machine, collector, scenes):
    """Returns a scene's stderr."""

    def sending(*scene, **variables):
        machine.variables |= {"GPULOG_OTLP": " On ", "CONSOLE": "1"}
        machine.variables |= {f"OTEL_{name}": value for name, value in variables.items()}
        output, errors = machine.command(scenes, *map(str, scene))
        assert output.endswith("ran\n")
        return errors

    return sending


def test_a_record_has_its_time_severity_place_and_typed_arguments(machine, collector, scenes):
    machine.variables |= {"RANK": "3", "OTEL_SERVICE_NAME": "train", "OTEL_RESOURCE_ATTRIBUTES": "job = a%2Cb"}
    machine.variables |= {"OTEL_EXPORTER_OTLP_HEADERS": "key=k%20", "OTEL_EXPORTER_OTLP_COMPRESSION": "GZIP"}
    before = time.time_ns()
    assert machine.command(scenes, "asks") == ("ran\n", "")
    [record], [request] = collector.taken, collector.requests
    assert (request.path, request.headers["Content-Encoding"]) == ("/v1/logs", "gzip") and request.headers["key"]
    assert before < record["time"] < time.time_ns() and record["code.file.path"].endswith("scenes.cpp")
    has(record, {"text": '-3 18446744073709551615 0.5 a\x1b"b 0x10', "severity": WARN, "code.line.number": 14})
    has(record, {"gpu.rank": 3, "gpu.kernel": "typed", "gpu.block": [0, 0, 0], "gpu.thread": [0, 0, 0]})
    has(record, {"service.name": "train", "job": "a,b", "host.name": socket.gethostname()})
    assert [record[f"gpu.arg.{at}"] for at in range(5)] == [-3, str(2**64 - 1), 0.5, 'a\x1b"b', "0x10"]
    assert (machine.folder / "asked.rec").exists()


def test_nothing_is_sent_unless_it_was_asked_for(machine, collector, record):
    machine.command("gpulog", "dump", record("a.rec", "fail", 1))
    machine.run(HELLO, before=["gpulog", "run"])
    machine.run("import gpulog; gpulog.enable()" + HELLO)
    assert collector.requests == []


def test_the_limits_on_attributes_hold(collector, sending):
    sending("typed", ATTRIBUTE_COUNT_LIMIT="3", LOGRECORD_ATTRIBUTE_VALUE_LENGTH_LIMIT="2")
    has(collector.taken[0], {"gpu.kernel": "ty", "gpu.arg.0": None, "dropped": 9})


def test_a_bad_variable_is_refused_before_anything_runs(machine, collector, record):
    log = record("a.rec", "typed")
    machine.variables["OTEL_EXPORTER_OTLP_PROTOCOL"] = "grpc"
    refusals = [
        machine.command(*RUN, "echo", "ran", status=125),
        machine.command("gpulog", "dump", log, "--otlp", status=1),
        machine.run("import gpulog; gpulog.enable(otlp=True); print('ran')", status=1),
    ]
    assert all(output == "" and 'OTEL_EXPORTER_OTLP_PROTOCOL="grpc"' in errors for output, errors in refusals)


def test_an_unknown_compression_gets_one_warning_and_the_default(machine, collector, record, sending):
    log, machine.variables["OTEL_EXPORTER_OTLP_COMPRESSION"] = record("a.rec", "typed"), "zstd"
    errors = [
        machine.run(HELLO, before=RUN)[1],
        machine.run("import gpulog; gpulog.enable(otlp=True)" + HELLO)[1],
        machine.command("gpulog", "dump", log, "--otlp")[1],
        sending("count", 1),
    ]
    assert [one.count('gpulog: ignoring OTEL_EXPORTER_OTLP_COMPRESSION="zstd"') for one in errors] == [1] * 4
    assert len(collector.texts()) == 6 and not any(one.headers["Content-Encoding"] for one in collector.requests)


def basic(credentials):
    return f"Basic {base64.b64encode(credentials).decode()}"


def test_a_password_is_sent_decoded(collector, sending):
    assert sending("count", 1, EXPORTER_OTLP_ENDPOINT=collector.url.replace("//", "//m%65:p%40ss@")) == ""
    assert collector.requests[0].headers.get_all("Authorization") == [basic(b"me:p@ss")]


def test_no_message_has_a_token_even_if_the_collector_repeats_it(machine, collector, record, sending):
    log = record("a.rec", "typed")
    url = collector.url.replace("//", "//me:secret1@") + "/secret2?key=secret3"
    collector.answer = lambda request: Answer(404, page=f"Cannot POST {request.path} {request.headers['key']}".encode())
    errors = [
        sending("count", 1, EXPORTER_OTLP_ENDPOINT=url, EXPORTER_OTLP_HEADERS="key=secret4"),
        machine.command("gpulog", "dump", log, "--otlp", status=1)[1],
        machine.run(KILLED, before=RUN, status=-9)[1],
    ]
    assert all(f"at {collector.url} " in one and "Cannot POST" in one and "secret" not in one for one in errors), errors
    assert collector.requests[0].path == "/secret2/v1/logs?key=secret3"


def test_a_redirect_s_notice_has_the_new_address(collector, sending, closed_port):
    for path, place in [("/v1/logs", closed_port), ("/secret/v1/logs", f"{closed_port}, under another path")]:
        collector.answer_first_with(Answer(308, location=closed_port + path, page=path.encode()))
        errors = sending("count", 5, BLRP_SCHEDULE_DELAY="60000")
        assert "lost 5 messages" in errors and f"its new address is {place}: " in errors and "secret" not in errors


@pytest.mark.parametrize("reads_the_body", [True, False])
def test_a_request_that_is_too_large_is_split(machine, collector, record, sending, reads_the_body):
    log, largest = record("a.rec", "count", 5000), 32 << 10
    collector.answer = lambda request: Answer(413 if len(request.body) > largest else 200)
    if not reads_the_body:
        collector.largest_read = largest
    assert sending("count", 5000) == "" and collector.texts() == counted(5000)
    # Later requests are small from the start.
    assert sum(len(request.body) > largest for request in collector.requests) < 40
    machine.command("gpulog", "dump", log, "--otlp")
    assert collector.texts() == 2 * counted(5000)


def test_a_record_that_is_too_large_is_lost_alone(collector, sending):
    collector.answer = lambda request: Answer(413 if b"n = 3" in request.body else 200)
    errors = sending("count", 8, BLRP_SCHEDULE_DELAY="60000")
    assert "lost 1 message," in errors and "413" in errors and collector.texts() == counted(3) + counted(8)[4:]


def test_a_proxy_that_is_not_meant_for_the_collector_gets_nothing(machine, collector, sending):
    with Collector() as proxy:
        machine.variables |= {"https_proxy": proxy.url, "HTTPS_PROXY": proxy.url, "HTTP_PROXY": proxy.url}
        assert sending("count", 1) == ""
        machine.variables |= {"http_proxy": proxy.url, "no_proxy": "example.com, 127.0.0.0/8"}
        assert sending("count", 1) == ""
    assert (proxy.requests, collector.texts()) == ([], 2 * counted(1))


def test_a_proxy_forwards_http_and_is_asked_to_tunnel_https(machine, collector, sending):
    address = collector.url.removeprefix("http://")
    with Collector() as proxy:
        machine.variables["all_proxy"] = proxy.url.replace("http://", "me:p%40ss@")
        assert sending("count", 3, BLRP_MAX_EXPORT_BATCH_SIZE="1") == "" and proxy.texts() == counted(3)
        asked = [(one.path, one.headers["Host"], one.headers["Proxy-Authorization"]) for one in proxy.requests]
        assert asked == 3 * [(f"{collector.url}/v1/logs", address, basic(b"me:p@ss"))]
        errors = sending("count", 1, EXPORTER_OTLP_ENDPOINT=f"https://{address}")
    assert proxy.requests[-1].path == address and f"(through the proxy at {proxy.url})" in errors and "403" in errors
    assert collector.requests == []


@pytest.mark.parametrize("answer", [Answer(429), Answer(502), Answer(503), Answer(504), None])
def test_what_may_be_sent_again_arrives_once_and_in_order(collector, sending, answer):
    collector.answer_first_with(answer, answer)
    assert sending("count", 10_000) == "" and collector.texts() == counted(10_000)


def test_retry_after_is_obeyed(collector, sending):
    collector.answer_first_with(Answer(503, retry_after="1"))
    assert sending("count", 1) == "" and collector.requests[1].time - collector.requests[0].time >= 1


@pytest.mark.parametrize(
    "answer, lost, why",
    [
        (Answer(400), "5 messages", "400 Bad Request"),
        (Answer(500), "5 messages", "500 Internal"),
        (Answer(302), "5 messages", "302 Found"),
        (Answer(401, page=b"\x1b[2Jno"), "5 messages", "401 Unauthorized"),
        (Answer(page=b"<html>Log in</html>"), "5 messages", "not an OTLP response"),
        (Answer(rejected=2), "2 messages", "too old"),
    ],
)
def test_what_is_refused_is_not_sent_again_and_is_said_once(collector, sending, answer, lost, why):
    collector.answer = lambda _: answer
    [line] = sending("count", 5, BLRP_SCHEDULE_DELAY="60000").splitlines()
    assert f"lost {lost}, which the collector at {collector.url} did not take" in line and why in line
    assert len(collector.requests) == 1 and "\x1b" not in line


def test_a_collector_that_is_down_holds_up_neither_kernel_nor_exit(sending, closed_port, machine):
    machine.variables["GPULOG_CAPACITY"] = "64K"
    [line] = sending("count", 100_000, EXPORTER_OTLP_ENDPOINT=closed_port).splitlines()
    assert "lost 100,000 messages" in line and "refused" in line


def test_nor_does_one_that_never_answers(collector, sending, machine):
    collector.answer, machine.variables["GPULOG_CAPACITY"] = collector.never_answer, "64K"
    errors = sending("fail", 100_000, EXPORTER_OTLP_TIMEOUT="3600000")
    assert re.findall(r"lost (.*), which", errors) == ["1 error and 100,000 messages"]


def test_an_error_goes_before_a_backlog(collector, sending):
    has_error = threading.Event()

    def answer(request):
        if request.records[0]["gpulog.event"] == "error":
            has_error.set()
        has_error.wait(60)
        return Answer()

    collector.answer = answer
    assert "lost" not in sending("fail", 20_000, BLRP_MAX_EXPORT_BATCH_SIZE="1000")
    assert "error" in [request.records[0]["gpulog.event"] for request in collector.requests[:2]]
    [error] = collector.of_kind("error")
    has(error, {"severity": ERROR, "exception.message": "pressure -1.5", "gpu.kernel": "fail", "gpu.arg.0": -1.5})
    assert collector.texts() == counted(20_000)


def test_messages_arrive_while_the_program_runs(machine, collector, scenes):
    variables = machine.variables | {"GPULOG_OTLP": "1", "LINGER": "1"}
    with subprocess.Popen([scenes, "count", "3"], env=variables, stdin=subprocess.PIPE):
        wait_for(lambda: collector.texts() == counted(3))


def test_what_finds_no_room_is_a_record_of_its_own(machine, collector, scenes):
    has_run = threading.Event()
    # The messages are refused, which spares reading them.
    collector.answer = lambda request: has_run.wait(60) and Answer(200 if len(request.body) < 2000 else 400)
    variables = machine.variables | {"GPULOG_OTLP": "1", "LINGER": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([scenes, "count", "3000000"], env=variables, **pipes) as process:
        process.stdout.readline()
        has_run.set()
        wait_for(lambda: collector.of_kind("lost"))
        process.kill()
    [lost] = collector.of_kind("lost")
    assert lost["gpulog.cause"] == "slow" and 1_000_000 < lost["gpulog.count"] < 2_500_000


def test_a_certificate_is_checked(machine, sending):
    authority, secure = trustme.CA(), Collector()
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(machine.folder / "ca.pem")
    secure.socket = context.wrap_socket(secure.socket, server_side=True)
    with secure:
        errors = sending("count", 2, EXPORTER_OTLP_ENDPOINT=secure.url.replace("http", "https"))
        assert "lost 2 messages" in errors and "certificate" in errors and secure.requests == []
        assert sending("count", 2, EXPORTER_OTLP_CERTIFICATE="ca.pem") == "" and secure.texts() == counted(2)


@pytest.mark.parametrize("first, before", [("", RUN), ("import gpulog; gpulog.enable(otlp=True)", [])])
def test_captured_lines_are_sent_and_still_printed(machine, collector, first, before):
    output = machine.cleanly(first + HELLO, before=before)
    assert sorted(output.splitlines()) == sorted(collector.texts()) == ["hello 7:0", "hello 7:1"]
    has(collector.taken[0], {"gpu.device": 0, "severity": INFO, "gpu.arg.0": 7})


def test_a_run_with_no_collector_says_so_once_and_keeps_its_status(machine, collector, closed_port):
    machine.variables["OTEL_EXPORTER_OTLP_ENDPOINT"] = closed_port
    output, errors = machine.run(HELLO, before=RUN)
    assert len(output.splitlines()) == 2 and len(errors.splitlines()) == 1 and "lost 2 messages" in errors
    assert list(machine.rings.iterdir()) == []


def test_a_failed_assertion_and_the_verdict_are_sent(machine, collector):
    machine.run(HELLO.replace('"hello", 7', '"check_index", 0'), before=RUN, status=1)
    [error], [verdict] = collector.of_kind("error"), collector.of_kind("summary")
    has(error, {"exception.type": "assertion", "severity": ERROR})
    has(verdict, {"gpulog.state": "faulted", "severity": ERROR, "process.pid": error["process.pid"]})
    assert "exited with status 1" in verdict["text"]
    has(error, {"gpulog.sticky": True, "gpu.arguments": ["0"]})
    assert "script.py:" in error["exception.stacktrace"] and "script.py:" in error["gpu.caller"]


def test_the_verdict_that_is_sent_says_that_a_core_dump_is_missing(machine, collector):
    machine.run(HELLO.replace('"hello", 7', '"stray", 0'), before=[*RUN, "--cores"], status=1)
    assert "core dumps were on, but the driver wrote none" in collector.of_kind("summary")[0]["text"]


KILLED = HELLO + "import os; os.kill(os.getpid(), 9)"


def test_run_sends_what_a_killed_process_had_not(machine, collector):
    machine.variables["OTEL_BLRP_SCHEDULE_DELAY"] = "60000"
    machine.run(KILLED, before=RUN, status=-9)
    assert sorted(collector.texts()) == ["hello 7:0", "hello 7:1"]
    assert "SIGKILL" in collector.of_kind("summary")[0]["text"]


def test_run_ends_though_its_report_gets_no_answer(machine, collector):
    machine.variables |= {"OTEL_BLRP_SCHEDULE_DELAY": "60000", "OTEL_EXPORTER_OTLP_TIMEOUT": "3600000"}
    collector.answer = collector.never_answer
    assert "lost 3 records of the run's end" in machine.run(KILLED, before=RUN, status=-9)[1]


def test_a_forked_worker_s_lines_are_sent(machine, collector):
    machine.variables["OTEL_BLRP_SCHEDULE_DELAY"] = "60000"
    machine.run("""
        import gpulog, os
        gpulog.enable(otlp=True)
        if os.fork() == 0:
            import tinycuda
            tinycuda.launch("hello", 7)
            tinycuda.synchronize()
            os._exit(0)
        os.wait()
    """)
    assert sorted(collector.texts()) == ["hello 7:0", "hello 7:1"]


def test_a_hang_is_sent(machine, collector):
    stall = HELLO.replace('"hello", 7', '"stall", 60_000')
    machine.run(stall, before=[*RUN, "--hang-after", "0.3", "--kill"], status=124)
    [hang] = collector.of_kind("hang")
    assert hang["gpu.kernel"].startswith("stall") and "has finished none for 300ms" in hang["text"]
    assert hang["gpu.arguments"] == ["60000"] and "script.py:" in hang["code.stacktrace"]


def test_an_idle_process_is_sent_with_its_threads(machine, collector):
    machine.run(
        "import time, tinycuda\ntinycuda.launch('stall')\ntime.sleep(60)",
        before=[*RUN, "--idle-after", "0.3", "--kill"],
        status=124,
    )
    [hang] = collector.of_kind("hang")
    [thread] = hang["gpulog.threads"]
    assert "launched nothing for 300ms" in hang["text"] and thread in hang["text"]
    assert thread.startswith("the main thread") and "script.py:3 in `<module>`: time.sleep(60)" in thread

    collector.taken.clear()
    machine.command("gpulog", "dump", machine.rings, "--otlp")
    assert [summary["gpulog.threads"] for summary in collector.of_kind("summary")] == [[thread]]


def test_dump_sends_every_file_with_its_own_process_and_errors_first(machine, collector, record):
    logs = [record("a.rec", "count", 5000, variables=["RANK=0"]), record("b.rec", "fail", 2, variables=["RANK=1"])]
    collector.answer_first_with(Answer(503), None)
    output, errors = machine.command("gpulog", "dump", *logs, "--otlp")
    assert output == "" and "took 5,002 messages and 3 other records" in errors
    first = [(record["gpu.rank"], record["gpulog.event"], record["severity"]) for record in collector.taken[:3]]
    assert first == [(0, "summary", INFO), (1, "error", ERROR), (1, "summary", ERROR)]
    assert collector.texts() == counted(5000) + counted(2) and all(record["time"] for record in collector.taken)
    assert len({(record["gpu.rank"], record["process.pid"]) for record in collector.taken}) == 2


def test_dump_obeys_filters_and_last(machine, collector, record):
    logs = [record("a.rec", "count", 5), record("b.rec", "count", 2), record("c.rec", "typed")]
    machine.command("gpulog", "dump", *logs, "--otlp", "--kernel", "count", "--last", "3")
    assert collector.texts() == ["n = 4", "n = 0", "n = 1"]
    assert "matched none of 5 messages" in machine.command("gpulog", "dump", "a.rec", "--otlp", "--block", "9")[1]


def test_dump_sends_a_gpu_s_file_of_the_first_release(machine, collector):
    machine.command("gpulog", "dump", FIXTURES / "trap.ring", "--otlp")
    printed = machine.command("gpulog", "dump", FIXTURES / "trap.ring", "--format", "json")[0]
    assert len(collector.texts()) == printed.count('"event":"message"') > 0
    assert collector.of_kind("error")[0]["gpu.device"] == 0


def test_losses_are_records(machine, collector, record):
    whole = (machine.folder / record("a.rec", "count", 3)).read_bytes()
    at = whole.index(b"n = %d")
    (machine.folder / "b.rec").write_bytes(whole[:at] + b"?" + whole[at + 1 :])
    machine.command("gpulog", "dump", "b.rec", "--otlp")
    has(collector.of_kind("lost")[0], {"severity": WARN, "gpulog.cause": "incomplete"})


@pytest.mark.parametrize("answer, why", [(Answer(400), "400"), (Answer(503), "503"), (Answer(rejected=1), "too old")])
def test_dump_fails_if_it_cannot_send_all(machine, collector, record, answer, why):
    log = record("a.rec", "count", 1)
    machine.variables["OTEL_EXPORTER_OTLP_TIMEOUT"] = "300"
    collector.answer = lambda request: answer if request.records[0]["gpulog.event"] == "message" else Answer()
    errors = machine.command("gpulog", "dump", log, "--otlp", status=1)[1]
    assert "took 1 record, and not the rest" in errors and why in errors


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_a_real_collector_passes_everything_on(machine, collector, sending):
    agent, port = Path(importlib.util.find_spec("rotel").origin).with_name("rotel-agent"), free_port()
    command = [agent, "start", "--otlp-http-endpoint", f"127.0.0.1:{port}", "--otlp-grpc-endpoint", "127.0.0.1:0"]
    command += ["--exporter", "otlp", "--otlp-exporter-endpoint", collector.url, "--otlp-exporter-protocol", "http"]
    with subprocess.Popen(command, env={"PATH": os.environ["PATH"]}, cwd=machine.folder) as rotel:
        try:
            wait_for(lambda: is_listening(port))
            assert "lost" not in sending("fail", 20_000, EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{port}")
            machine.command("gpulog", "dump", FIXTURES / "trap.rec", "--otlp")
            wait_for(lambda: len(collector.of_kind("error")) == 2 and len(collector.texts()) > 20_000)
        finally:
            rotel.kill()
    assert set(counted(20_000)) < set(collector.texts())

"""Jobs that stand still on the host, with Python processes as ranks."""

import json
import os
import re
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest

IDLE = ["--idle-after", "1s", "--kill"]


@pytest.fixture(autouse=True)
def job(machine):
    shutil.copy(Path(__file__).with_name("job.py"), machine.folder)


def run_job(machine, flags, *places, program="job.py"):
    rank = f"RANK=$rank {sys.executable} {program} {' '.join(places)}"
    script = f"for rank in $(seq 0 {len(places) - 1}); do {rank} & done; wait"
    return machine.command("gpulog", "run", *flags, "sh", "-c", script, status=124)[1]


def groups(report):
    """Each line of a report that is not indented, with the lines under it."""
    return re.split(r"\n(?! )", re.sub(r"(?m)^gpulog: ", "", report))


def says(text, *parts):
    for part in parts:
        assert part in text, text


def test_the_rank_that_sleeps_comes_before_those_that_wait_for_it(machine):
    places = ["all_reduce", "all_reduce", "sleep", "all_reduce"]
    report = run_job(machine, ["--hang-after", "1s", "--kill", "--save", "saved"], *places)
    odd, others = groups(report)[:2]
    assert re.match(r"rank 2 has launched nothing for \d+ m?s\n  job.py:\d+ in `sleep`.*\n  job.py:\d+ in `main`", odd)
    assert others.startswith("ranks 0-1 and 3 wait in `stall`, launched from\n"), report
    says(others, 'in `all_reduce`: tinycuda.launch("stall"', "the main thread:", "tinycuda.synchronize()")
    assert "wait_for_work" not in report

    for folder in [machine.rings, "saved"]:
        dump = machine.command("gpulog", "dump", folder, "--where")[0].split("\n\n")[0]
        assert dump.startswith("4 logs in 2 places, the rarest first:\n  rank 2: not in a kernel"), dump
        assert dump.index("in `sleep`") < dump.index("ranks 0-1, 3: in `stall`") < dump.index("in `all_reduce`")

    events = [
        json.loads(line)
        for line in machine.command("gpulog", "dump", "saved", "--where", "--format=json")[0].splitlines()
    ]
    [stacks] = [event["host_stacks"] for event in events if event["event"] == "summary" and event["rank"] == 2]
    main, waiting = (thread for thread in stacks["process"]["threads"] if "job.py" in json.dumps(thread))
    assert (main["state"], main["idle"], waiting["idle"]) == ("sleeping", False, True)
    frames = [(frame["language"], frame["function"]) for frame in main["stack"]["frames"]]
    assert frames[0][0] == "native" and ("python", "sleep") in frames
    assert "in `sleep`" in events[-1]["groups"][0]["stack"][0]


def test_ranks_are_grouped_by_where_their_hosts_stand(machine):
    report = run_job(machine, IDLE, "sleep", "spin", "sleep")
    spinning, sleeping = groups(report)[:2]
    says(spinning, "rank 1 has launched nothing for", "in `spin`: libc.pthread_spin_lock")
    says(sleeping, "ranks 0 and 2 have launched nothing for", "in `sleep`")


def test_a_deadlock_has_both_threads(machine):
    main, other = groups(run_job(machine, IDLE, "deadlock"))[0].split("  the thread `")
    says(main, "in `take_in_turn`: with second:", "in `deadlock`: take_in_turn(one, other")
    says(other, "in `take_in_turn`: with second:", "take_in_turn(other, one")


def test_a_rank_that_waits_for_a_dead_data_loader_has_its_worker(machine):
    report = groups(run_job(machine, IDLE, "read_batch"))[0]
    says(report, "in `read_batch`: batches.get()", "a worker process has ended (signal: 9 (SIGKILL))")


def test_kill_ends_a_stuck_worker_too(machine):
    """The worker has the job's stderr, which is read to its end."""
    says(groups(run_job(machine, IDLE, "join_a_stuck_worker"))[0], "in `join_a_stuck_worker`: worker.join()")


def test_it_needs_no_markers(machine):
    says(groups(run_job(machine, [*IDLE, "--no-markers"], "sleep"))[0], "has launched nothing for", "in `sleep`")


def read_until(stream, part):
    lines = []
    while not lines or part not in lines[-1]:
        lines.append(stream.readline())
        assert lines[-1], "".join(lines)
    return "".join(lines)


def test_each_stall_is_reported_once_and_the_program_runs_on(machine):
    script = machine.write("""
        import os, time, tinycuda
        def first():
            while not os.path.exists("first"): time.sleep(0.01)
        def second():
            while not os.path.exists("second"): time.sleep(0.01)
        for stall in first, second:
            tinycuda.launch("stall")
            stall()
    """)
    run = machine.start("timeout", "-s", "KILL", "100", "gpulog", "run", "--idle-after", "0.3", sys.executable, script)
    for stall in ["first", "second"]:
        says(read_until(run.stderr, "the program is still running"), "has launched nothing for", f"in `{stall}`")
        (machine.folder / stall).touch()
    assert (run.communicate()[1], run.returncode, list(machine.rings.iterdir())) == ("", 0, [])


def test_a_process_that_has_launched_nothing_or_is_stopped_is_not_idle(machine):
    """Both stand still for longer than the limit, while a third process works."""
    script = machine.write("""
        import os, signal, subprocess, sys, job, tinycuda
        def start(rank):
            return subprocess.Popen([sys.executable, __file__], env=os.environ | {"RANK": rank})
        tinycuda.start()
        if "RANK" not in os.environ:
            os.waitpid(start("1").pid, os.WUNTRACED)
            start("0").wait()
        elif os.environ["RANK"] == "1":
            tinycuda.launch("stall")
            tinycuda.synchronize()
            os.kill(os.getpid(), signal.SIGSTOP)
        else:
            for _ in range(30):
                tinycuda.launch("stall", 50)
                tinycuda.synchronize()
            job.sleep()
    """)
    report = machine.command("gpulog", "run", *IDLE, sys.executable, script, status=124)[1]
    found = {group.split(" has ")[0]: group for group in groups(report)}
    says(found["rank 0"], "in `sleep`")
    says(found["rank 1"], "is stopped", "its last launch was from", 'in `<module>`: tinycuda.launch("stall")')


def test_dump_asks_a_live_job_for_its_stacks(machine):
    ranks = "; ".join(f"(RANK={rank} {sys.executable} job.py sleep sleep spin &)" for rank in range(3))
    run = machine.start("timeout", "-s", "KILL", "100", "gpulog", "run", "sh", "-c", f"{ranks}; exec sleep 100")
    try:
        dump, deadline = "", time.monotonic() + 60
        while not re.search(r"(?s)rank 2: .*in `spin`.*ranks 0-1: .*in `sleep`", dump):
            assert time.monotonic() < deadline, dump
            dump = machine.start("gpulog", "dump", machine.rings, "--where").communicate()[0].split("\n\n")[0]
    finally:
        os.killpg(run.pid, signal.SIGKILL)
        run.communicate()


def test_dump_asks_a_lone_process_too(machine):
    script = """
        import os, subprocess, tinycuda
        tinycuda.launch("stall")
        subprocess.run(["gpulog", "dump", "--where"], env=os.environ | {"LD_PRELOAD": ""})
    """
    says(machine.cleanly(script, before=["gpulog", "run"]), "the main thread", "script.py:3 in `<module>`")


def enabled(arguments):
    return f"import gpulog\ngpulog.enable({arguments})\nimport job\njob.main()\n"


def test_enable_reports_and_ends_a_process_whose_thread_keeps_the_gil(machine):
    script = machine.write(enabled("idle_after=0.5, kill=True, save='saved'"))
    report = machine.command(sys.executable, script, "spin", status=-signal.SIGTERM)[1]
    says(groups(report)[0], "has launched nothing for", "in `spin`")
    says(report, "was ended, since it hung", "the log is kept")
    says(machine.command("gpulog", "dump", "saved")[0], "the main thread", "in `spin`")


def test_enable_reports_a_hang_with_its_core_dump(machine):
    machine.variables["MOCK_CUDA_CORE"] = str(Path(machine.write("no dump", "core")))
    script = machine.write(enabled("hang_after='500ms', cores=True, save='saved'"))
    report = machine.command(sys.executable, script, "all_reduce", status=-signal.SIGABRT)[1]
    [dump] = (machine.folder / "saved").glob("gpulog-cores-*/*")
    says(report, "has finished none for 500ms", "`stall`", "tinycuda.synchronize()", "the log is kept", str(dump))


@pytest.mark.parametrize("flags", [[], ["--idle-after", "1s"]])
def test_ranks_that_call_enable_under_gpulog_run_share_one_report(machine, flags):
    script = machine.write(enabled("idle_after=1, kill=True"))
    report = run_job(machine, flags, "sleep", "sleep", program=script)
    assert report.count("launched nothing") == 1 and report.startswith("gpulog: ranks 0-1 have launched"), report


def test_a_watch_that_finds_nothing_leaves_nothing(machine):
    machine.cleanly("""
        import gpulog, os
        gpulog.enable(hang_after="1min", idle_after=60, kill=True, cores=True)
        import tinycuda
        tinycuda.launch("stall")
        try:
            print(os.waitpid(-1, os.WNOHANG))
            raise SystemExit("the watcher is a child")
        except ChildProcessError:
            pass
    """)


def test_enable_refuses_what_the_flags_refuse(machine):
    output = machine.cleanly("""
        import gpulog
        for arguments in {"kill": True}, {"idle_after": 0}, {"idle_after": True}:
            try:
                gpulog.enable(**arguments)
            except (TypeError, ValueError) as error:
                print(error)
    """)
    says(output, "--kill needs", "write a time above zero", "idle_after must be int or float or str, not bool")

"""The `backward()` call that an autograd thread is given."""

import contextlib
import itertools
import queue
import sys
import threading
import types
import unittest
from concurrent.futures import ThreadPoolExecutor

from probe import expected, library, read

passes = itertools.count()
autograd_thread = ThreadPoolExecutor(1)
Variable = types.SimpleNamespace(_execution_engine=types.SimpleNamespace(run_backward=lambda work: work()))


def backward(work):
    """It calls the engine as PyTorch does."""
    return Variable._execution_engine.run_backward(work)


def in_a_pass(work=read, thread=autograd_thread, name=b"pt_autograd_0"):
    def node():
        library.enter_pass(name, next(passes))
        return work()

    return thread.submit(node).result()


@contextlib.contextmanager
def another_thread(call):
    started, stop = queue.Queue(), threading.Event()
    thread = threading.Thread(target=call, args=[lambda: (started.put(None), stop.wait())])
    thread.start()
    started.get()
    try:
        yield
    finally:
        stop.set()
        thread.join()


class Backward(unittest.TestCase):
    def assert_unknown(self, stack, why):
        self.assertEqual((stack["backward_call"], stack["missing"]), ([], f"the backward() call is unknown: {why}"))

    def test_each_pass_has_its_own_call(self):
        with another_thread(lambda wait: wait()):
            first, truth = backward(in_a_pass), expected(sys._getframe())
            second = backward(in_a_pass)
        self.assertEqual((first["backward_call"][0][2], first["backward_call"][1:]), ("backward", truth))
        self.assertEqual(second["backward_call"][1][1], truth[0][1] + 1)
        self.assertEqual((first["frames"], first["missing"]), (second["frames"], None))
        self.assertNotEqual(first["fingerprint"], second["fingerprint"])

    def test_a_nested_pass_keeps_the_outer_call(self):
        stack = backward(lambda: in_a_pass(lambda: backward(read)))
        self.assertIn("backward", [function for _, _, function in stack["frames"]])
        self.assertTrue(stack["backward_call"][1][2].endswith("test_a_nested_pass_keeps_the_outer_call"))

    def test_none_is_named_among_several(self):
        with another_thread(backward):
            self.assert_unknown(backward(in_a_pass), "several calls were in progress")

    def test_none_is_named_for_a_pass_that_python_has_not_started(self):
        self.assert_unknown(in_a_pass(), "no Python thread was in it")

    def test_a_thread_that_runs_its_own_pass_gets_no_other_threads_call(self):
        with another_thread(backward), ThreadPoolExecutor(1) as own:
            stack = in_a_pass(lambda: backward(read), own, b"python")
        self.assertEqual((stack["backward_call"], stack["missing"]), ([], None))

    def test_threads_that_run_and_end_meanwhile_never_give_a_wrong_call(self):
        def churn():
            while not stop.is_set():
                thread = threading.Thread(target=lambda: [eval("sum(x for x in range(50))") for _ in range(20)])
                thread.start()
                thread.join()

        stop, named = threading.Event(), 0
        churner = threading.Thread(target=churn)
        churner.start()
        try:
            for _ in range(30):
                stack, truth = backward(in_a_pass), expected(sys._getframe())
                self.assertIn(stack["backward_call"][1:], ([], truth))
                named += bool(stack["backward_call"])
        finally:
            stop.set()
            churner.join()
        self.assertGreater(named, 0)


unittest.main()

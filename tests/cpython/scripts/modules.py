"""The paths of modules, with a class that is called and holds its children as PyTorch's does."""

import ctypes
import gc
import os
import sys
import threading
import time
import unittest
import weakref

from probe import library, with_gil

for function in library.module_path, with_gil.module_path, library.awaited_module_path:
    function.restype = ctypes.c_char_p


def path(is_recomputed=False, through=library):
    return through.module_path(ctypes.c_bool(is_recomputed)).decode()


class Module:
    def __init__(self, **children):
        self._modules = children

    def get(self, route):
        module = self
        for name in route.split("."):
            module = module._modules[name]
        return module

    def _wrapped_call_impl(self, *args, **kwargs):
        return self.forward(*args, **kwargs)

    __call__ = _wrapped_call_impl

    def forward(self, *calls, work=path):
        """Calls the first, which is a module or a path from this one, with the rest."""
        if not calls:
            return work()
        return (self.get(calls[0]) if isinstance(calls[0], str) else calls[0])(*calls[1:], work=work)


class Model(Module):
    pass


def transformer():
    blocks = {str(index): Module(attn=Module(), unset=None) for index in range(4)}
    return Model(transformer=Module(wpe=Module(), h=Module(**blocks)), head=Module())


class Paths(unittest.TestCase):
    def test_a_path_leads_through_containers_that_are_never_called(self):
        model = transformer()
        self.assertEqual(model("transformer", "wpe"), "transformer.wpe")
        self.assertEqual(model("transformer", "h.3", "attn"), "transformer.h.3.attn")
        self.assertEqual((model(), path()), ("Model", ""))
        self.assertEqual(Module(module=model)("module", "head"), "module.head")
        self.assertEqual(Model(**{"größe🙂": Module()})("größe🙂"), "größe🙂")

    def test_it_is_the_same_with_the_gil(self):
        self.assertEqual(transformer()("head", work=lambda: path(through=with_gil)), "head")

    def test_a_forward_that_is_called_directly_counts(self):
        class Enclosing(Model):
            def forward(self, first):
                return [(lambda: self.get(name)("wpe"))() for name in [first]][0]

        self.assertEqual(transformer().forward("transformer", "wpe"), "transformer.wpe")
        self.assertEqual(Enclosing(**transformer()._modules).forward("transformer"), "transformer.wpe")

    def test_other_functions_of_that_name_do_not(self):
        def forward(context=None):
            return model("head")

        def deleting():
            def forward(self):
                del self
                return model("head")

            return forward(1)

        def with_no_argument():
            def forward():
                return model("head")

            return forward()

        model = transformer()
        self.assertEqual([forward(), forward(7), forward(object()), deleting(), with_no_argument()], ["head"] * 5)

    def test_a_shared_module_is_named_by_its_caller_or_less_exactly(self):
        table, layer = Module(), Module(attn=Module())
        model = Model(shared=table, encoder=Module(embed=table), layers=Module(**{"0": layer, "1": layer}))
        self.assertEqual(model("encoder", "embed"), "encoder.embed")
        self.assertEqual(model("layers.1", "attn"), "layers.*.attn")
        self.assertEqual(model("shared"), "Model")

    def test_a_module_that_its_caller_does_not_hold(self):
        model = transformer()
        self.assertEqual(model("transformer", model.get("head")), "head")
        self.assertEqual(model("transformer", Module(other=Module()), "other"), "transformer")
        self.assertEqual(model("transformer", Module(), model.get("transformer.wpe")), "transformer.wpe")

    def test_modules_that_hold_each_other(self):
        model = transformer()
        model.get("transformer.wpe")._modules["owner"] = model
        self.assertEqual(model("transformer", "wpe"), "transformer.wpe")
        self.assertEqual(model.get("transformer")("wpe", work=lambda: path(True)), "Module")

    def test_a_recomputed_part_has_its_path_in_the_whole(self):
        model = transformer()
        model("head")
        block = model.get("transformer.h.2")
        self.assertEqual(block("attn", work=lambda: path(True)), "transformer.h.2.attn")
        self.assertEqual(block(work=lambda: path(True)), "transformer.h.2")
        self.assertEqual(block("attn"), "attn")

    def test_a_module_that_starts_a_backward_pass_is_not_within_it(self):
        def _engine_run_backward():
            return path(True), model.get("transformer")("wpe", work=lambda: path(True))

        model = transformer()
        model("head")
        self.assertEqual(model("head", work=_engine_run_backward), ("", "transformer.wpe"))

    def test_a_freed_module_lends_no_name_and_none_is_kept_alive(self):
        addresses = set()
        for number in range(200):
            model = Model(**{f"child{number}": Module()})
            self.assertEqual(model(f"child{number}"), f"child{number}")
            addresses.add(id(model))
            references = weakref.ref(model), weakref.ref(model.get(f"child{number}"))
            del model
            self.assertEqual([reference() for reference in references], [None, None])
        self.assertLess(len(addresses), 200)

    def test_a_module_that_is_moved_gets_its_new_path(self):
        model = Model(a=Module(), b=Module())
        self.assertEqual(model("a"), "a")
        model._modules.update(a=model.get("b"), b=model.get("a"))
        while sys.version_info < (3, 12) and model("b") == "a":
            time.sleep(0.05)
        self.assertEqual(model("b"), "b")

    def test_no_code_of_the_programs_runs(self):
        class Spy(Module):
            def __getattribute__(self, name):
                seen.append(name)
                return super().__getattribute__(name)

            __hash__ = None

        seen = []
        model = Model(spy=Spy(), head=Module())
        seen.clear()
        self.assertEqual((model("head"), seen, gc.isenabled()), ("head", [], True))

    def test_a_forked_child_has_paths(self):
        model = transformer()
        model("head")
        if (child := os.fork()) == 0:
            os._exit(model("transformer", "wpe") != "transformer.wpe")
        self.assertEqual(os.waitpid(child, 0)[1], 0)

    def test_threads_run_models_at_once(self):
        def run(name):
            found[name] = {Model(**{name: Module()})(name) for _ in range(20)}

        found = {}
        threads = [threading.Thread(target=run, args=[name]) for name in "abc"]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        for name in "abc":
            self.assertEqual(found[name] - {"Model"}, {name})

    # Last, since it uses up the time for surveys.
    def test_with_the_gil_out_of_reach_only_the_class_is_known(self):
        # This thread then keeps the GIL until its own call.
        sys.setswitchinterval(100)
        gate = threading.Lock()
        gate.acquire()
        holder = threading.Thread(target=lambda: (gate.acquire(), with_gil.await_module_path()))
        holder.start()
        found = transformer()("head", work=lambda: (gate.release(), library.awaited_module_path())[1])
        holder.join()
        self.assertEqual(found, b"Model")


if __name__ == "__main__":
    unittest.main()

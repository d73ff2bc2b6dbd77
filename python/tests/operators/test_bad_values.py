"""From threads that wait at an assertion to the report's bad value, with PyTorch on the CPU and the mock driver."""


def test_the_failing_launch_has_its_bad_value_or_the_reason_for_none(machine, needs):
    needs("torch")
    script = """
        import ctypes, warnings, gpulog
        gpulog.enable(operators=True, on_assert="exit")
        import tinycuda, torch
        warnings.simplefilter("ignore")
        tinycuda.start()

        def on_gpu(values, ordinal=0):
            '''The mock's memory is the host's. So a CPU tensor over it only needs another device and other keys.'''
            address = tinycuda.handle("cuMemAlloc_v2", ctypes.c_size_t(4096)).value
            storage = torch._C._construct_storage_from_data_pointer(address, torch.device("cpu"), 4096)
            tensor = torch.empty(0, dtype=values.dtype).set_(storage, 3, values.shape).copy_(values)
            data, _, _, device = words = (ctypes.c_uint64 * 4).from_address(storage._cdata + 16)
            assert (data, device & 0xFFFF) == (address, 0xFF00)
            words[3] = 1 | ordinal << 8
            return torch.Tensor._make_subclass(torch.Tensor, tensor, device_for_backend_keys="cuda"), address

        passing = []
        def launch(weight, *_):
            tinycuda.launch("check_index", passing.pop())
            return weight
        aten = torch.library.Library("aten", "IMPL")
        aten.impl("embedding", launch, "CPU")
        aten.impl("embedding", launch, "CUDA")

        aten.impl("index.Tensor", launch, "CUDA")

        def fail(*all_indices, failing=0, operator=lambda indices: torch.ops.aten.embedding(torch.ones(7, 2), indices)):
            for place, indices in enumerate(all_indices):
                passing.append(1 if place == failing else 2)
                operator(indices)
            try:
                gpulog.synchronize()
            except gpulog.KernelError as error:
                print(str(error).splitlines()[1].strip())

        good, bad, worse = (on_gpu(torch.tensor([[0, 1], [last, 2]]))[0] for last in (6, 7, 99))
        fail(good, bad, good, failing=1)
        fail(worse, good, failing=1)
        fail(torch.tensor([9]))
        fail(on_gpu(torch.tensor([9]), ordinal=1)[0])
        freed, address = on_gpu(torch.tensor([9]))
        tinycuda.call("cuMemFree_v2", ctypes.c_uint64(address))
        fail(freed)
        # It is overwritten, as if it was freed and its memory used again.
        fail(torch.tensor([0, 9]), operator=lambda index: (torch.ops.aten.index(good, [index]), index.fill_(1234)))
    """
    none = "no bad value was found:"
    assert machine.run(script)[0].splitlines() == [
        "indices[1, 0] is 7, but weight has 7 rows",
        f"{none} its arguments pass every check that gpulog knows",
        f"{none} `indices` could not be read, since it is on the CPU, where it may have been freed",
        f"{none} `indices` could not be read, since it is on another GPU",
        f"{none} `indices` could not be read, since its memory has been freed",
        "indices[0][1] is 9, but dimension 0 of self has size 2",
    ]

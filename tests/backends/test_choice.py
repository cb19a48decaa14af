"""Which devices a process gets, and what it is told of each way to misconfigure them."""

import ast

import pytest

CPU_REMEDY = "or set PJRT_DEVICE=CPU to run on the CPU"


def assert_each_has(lines, *parts):
    assert len(lines) == len(parts), lines
    for line, part in zip(lines, parts, strict=True):
        assert part in line


def test_the_settings_choose_in_any_letter_case(machine):
    program = """each(
        {}, {"FAKE_CARDS": "0"}, {"FAKE_CARDS": "3"}, {"FAKE_CARDS": "3", "GPU_NUM_DEVICES": " 2"},
        {"PJRT_DEVICE": " gpu "}, {"PJRT_DEVICE": "Cuda"}, {"PJRT_DEVICE": "cpu", "CPU_NUM_DEVICES": "2"},
        {"PJRT_DEVICE": "cpu_xla"}, {"PJRT_DEVICE": "CPU_XLA", "CPU_NUM_DEVICES": "5"},
    )"""
    assert [" ".join(ast.literal_eval(line)) for line in machine.install_plugin().run(program)] == [
        "CUDA:0 CPU:0",
        "CPU:0",
        "CUDA:0 CUDA:1 CUDA:2 CPU:0",
        "CUDA:0 CUDA:1 CPU:0",
        "CUDA:0 CPU:0",
        "CUDA:0 CPU:0",
        "CPU:0 CPU:1",
        "CPU:0",
        "CPU:0 CPU:1 CPU:2 CPU:3 CPU:4",
    ]


def test_a_rank_gets_one_device(machine):
    program = """each(
        {"WORLD_SIZE": "2", "LOCAL_RANK": "1"}, {"WORLD_SIZE": "3", "LOCAL_RANK": "2"}, {"LOCAL_RANK": "1"},
        {"PJRT_LOCAL_PROCESS_RANK": "1", "PJRT_DEVICE": "CPU", "CPU_NUM_DEVICES": "2"},
    )"""
    assert_each_has(
        machine.install_plugin().run(program, FAKE_CARDS="2"),
        "['CUDA:0', 'CPU:0']",
        "this is process 2 of its host, which has 2 card(s)",
        "['CUDA:0', 'CUDA:1', 'CPU:0']",
        "['CPU:0']",
    )


def test_a_path_takes_any_other_plugin(machine):
    program = """each({}, {"PJRT_DEVICE": "library"}, {"PJRT_DEVICE": "CUDA"}, {"PJRT_DEVICE": "CPU"})"""
    lines = machine.run(program, PJRT_LIBRARY_PATH=str(machine.library), FAKE_PLATFORM="neuron")
    assert_each_has(lines, *["['NEURON:0', 'CPU:0']"] * 2, "is a plug-in for NEURON. Correct PJRT_LIB", "['CPU:0']")


def test_a_card_without_its_plugin_is_mentioned_once(machine):
    program = """
        each({}, {"PJRT_DEVICE": "CPU"}, work=lambda: [torch.ones(1, device="xla").item(), runtime.device_type()])
        each({"PJRT_DEVICE": "CUDA"}, {"GPU_NUM_DEVICES": "1"})
    """
    assert_each_has(
        machine.run(program),
        "warning: This machine has a CUDA card, but its PJRT plug-in is not installed, so the xla device is the CPU",
        *["[1.0, 'CPU']"] * 2,
        'PJRT_DEVICE=CUDA, but the PJRT plug-in for CUDA is not installed. Run pip install ".[cuda]"',
        "RuntimeError: GPU_NUM_DEVICES=1, but the PJRT plug-in for CUDA is not installed",
    )


def test_absent_hardware_is_an_error_with_its_cause_and_remedy(machine):
    program = """each(
        {"PJRT_DEVICE": "CUDA", "FAKE_CARDS": "0"}, {"PJRT_DEVICE": "CUDA", "FAKE_FAULT": "driver"},
        {"GPU_NUM_DEVICES": "2"}, {"FAKE_DRIVER": "12040"}, {"PJRT_DEVICE": "TPU"},
    )"""
    lines = machine.install_plugin().run(program)
    assert_each_has(
        lines,
        "PJRT_DEVICE=CUDA, but NVIDIA's driver shows no card",
        "driver does not start (error 803: system has unsupported display driver",
        "GPU_NUM_DEVICES is 2 and the driver shows only 1",
        "driver is too old: it runs CUDA 12.4, and jax-cuda13-pjrt needs CUDA 13. Update the driver to release 580",
        "PJRT_DEVICE=TPU, but this machine has no TPU",
    )
    assert all(line.startswith("RuntimeError") and line.endswith(CPU_REMEDY) for line in lines)


def test_an_older_driver_gets_the_older_plugin(machine):
    program = """each({}, {"FAKE_DRIVER": "12040"}, work=torch_xla._XLAC.reason_for_devices)"""
    assert_each_has(machine.install_plugin(13).install_plugin(12).run(program), "xla_cuda13", "xla_cuda12")


def test_a_bad_setting_is_named(machine):
    program = """each(
        {"PJRT_DEVICE": "abacus"}, {"CPU_NUM_DEVICES": "0"}, {"CPU_NUM_DEVICES": "1000"}, {"GPU_NUM_DEVICES": "two"},
        {"LAZULI_MEMORY_LIMIT": "8"}, {"LAZULI_MEMORY_LIMIT": "-1GB"}, {"LAZULI_MEMORY_LIMIT": "nanGB"},
    )"""
    assert_each_has(
        machine.run(program),
        "ValueError: PJRT_DEVICE: expected CPU, CPU_XLA, CUDA, GPU or TPU, but got 'ABACUS'",
        "ValueError: CPU_NUM_DEVICES: expected a whole number above 0, but got '0'",
        "ValueError: CPU_NUM_DEVICES: expected at most 64, but got '1000'",
        "ValueError: GPU_NUM_DEVICES: expected a whole number above 0, but got 'two'",
        *["ValueError: LAZULI_MEMORY_LIMIT: expected a size in MB, MiB, GB or GiB"] * 3,
    )


def test_a_plugin_that_is_missing_or_broken_is_named(machine):
    program = """
        each(*({"PJRT_LIBRARY_PATH": path} for path in ("/absent.so", os.__file__, "libm.so.6")))
        each(*({"FAKE_FAULT": fault} for fault in ("old", "new", "client", "empty")))
        sys.path.clear()
        each({"PJRT_DEVICE": "CPU_XLA"})
    """
    assert_each_has(
        machine.install_plugin().run(program),
        "Cannot load the PJRT plug-in /absent.so: /absent.so: cannot open shared object file",
        "invalid ELF header",
        "it does not export GetPjrtApi",
        "it has version 0.3 of the PJRT API",
        "it has version 1.",
        "has a CUDA card, but the device did not start. PJRT_Client_Create failed: the card fell off the bus",
        "found no device",
        "the package xla-cpu-pjrt is not installed. Run pip install xla-cpu-pjrt",
    )


def test_a_choice_that_failed_can_be_corrected_and_one_that_was_made_cannot(machine):
    program = """
        attempt(lambda: torch.ones(1, device="xla"))
        runtime.set_device_type("CPU")
        attempt(lambda: torch.ones(1, device="xla").item())
        attempt(lambda: runtime.set_device_type("cpu"))
        attempt(lambda: runtime.set_device_type("CPU_XLA"))
    """
    assert_each_has(machine.run(program, PJRT_DEVICE="TPU"), "has no TPU", "1.0", "None", "have been chosen already")


def test_xrt_variables_get_one_message_and_no_connection(machine):
    program = """
        sockets = lambda: [fd for fd in os.scandir("/proc/self/fd") if "socket" in os.path.realpath(fd)]
        before = len(sockets())
        print(torch.ones(1, device="xla").item(), torch_xla.device(), len(sockets()) - before)
    """
    lines = machine.run(program, FAKE_CARDS="0", XRT_TPU_CONFIG="tpu_worker;0;unused", XRT_WORKERS="unused")
    assert_each_has(lines, "warning: Ignoring XRT_TPU_CONFIG, XRT_WORKERS: the XRT runtime is gone", "1.0 xla:0 0")


def test_the_card_is_not_taken_at_the_start_and_a_limit_reaches_the_plugin(machine):
    program = """each({}, {"LAZULI_MEMORY_LIMIT": " 4 gib"}, work=runtime.device_type)"""
    others = ["preallocate=0", "visible_devices=1", "CUDA"]
    lines = machine.install_plugin().run(program, FAKE_FAULT="chatty")
    assert lines == ["memory_fraction=0.95", *others, "memory_fraction=0.25", *others]


@pytest.mark.parametrize(
    ("variables", "status", "expected"),
    [
        ({}, 0, ["CUDA: 1 card(s), and a driver for CUDA 13.0", "xla:0: CUDA:0, ", "xla:1: CPU:0, CPU ("]),
        ({"FAKE_FAULT": "compile"}, 1, ["FAULT: NotImplementedError: PJRT_Client_Compile failed", "step is right"]),
        ({"PJRT_DEVICE": "TPU"}, 1, ["  PJRT_DEVICE=TPU\n", "FAULT: PJRT_DEVICE=TPU, but this machine has no TPU"]),
    ],
)
def test_the_doctor_explains_the_choice_and_tries_each_device(variables, status, expected, machine):
    program = """
        import runpy
        sys.argv[1:] = ["doctor"]
        runpy.run_module("torch_xla", run_name="__main__")
    """
    report = "\n".join(machine.install_plugin().run(program, status, **variables))
    assert [part for part in expected if part not in report] == []

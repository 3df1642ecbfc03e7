"""GPUs and drivers that PyTorch cannot use, with torch.cuda mocked."""

import pytest
import torch

from poicore import PoicoreError
from poicore.training import devices


@pytest.fixture
def cuda(monkeypatch):
    def pretend(**answers):
        usual = {"is_available": True, "device_count": 1, "get_device_name": "GPU", "get_device_capability": (8, 0)}
        for name, answer in (usual | {"get_arch_list": ["sm_75", "sm_90"]} | answers).items():
            monkeypatch.setattr(torch.cuda, name, answer if callable(answer) else lambda *_, answer=answer: answer)

    monkeypatch.setattr(torch.version, "cuda", "13.0")
    return pretend


def raising(words):
    def call(*_, **__):
        raise RuntimeError(words)

    return call


def assert_passed_over(cause):
    with pytest.warns(UserWarning, match=f"Training on the CPU.*{cause}"):
        assert devices.choose_device("auto").type == "cpu"
    with pytest.raises(PoicoreError, match=f"{cause}.*device='cpu'"):
        devices.choose_device("cuda")


def test_gpus_that_work_are_found_by_number(cuda, monkeypatch):
    cuda(device_count=2)
    monkeypatch.setattr(torch, "ones", lambda *_, **__: torch.zeros(1))
    assert [str(devices.choose_device(name)) for name in ("auto", "cuda:1", "cpu")] == ["cuda:0", "cuda:1", "cpu"]
    with pytest.raises(PoicoreError, match="cuda:0, cuda:1, cpu"):
        devices.choose_device("cuda:2")


def test_a_gpu_that_is_too_old(cuda):
    cuda(get_device_capability=(7, 0))
    assert_passed_over("compute capability 7.0.*cu126")
    assert list(devices.available_devices()) == ["cpu"]


def test_a_gpu_that_fails_when_tried(cuda, monkeypatch):
    cuda(get_device_capability=(12, 0))
    monkeypatch.setattr(torch, "ones", raising("CUDA error: no kernel image is available for execution on the device"))
    assert_passed_over("no kernels.*newest CUDA")


def test_a_driver_that_is_too_old(cuda):
    cuda(is_available=False, init=raising("The NVIDIA driver on your system is too old (found version 12020)."))
    assert_passed_over("driver is too old.*580.*cu126")


def test_a_machine_with_no_gpu_hears_nothing(cuda):
    cuda(is_available=False, init=raising("Found no NVIDIA driver on your system."))
    assert devices.settle_device("auto") == (torch.device("cpu"), None)


@pytest.mark.parametrize(
    "error",
    [
        torch.AcceleratorError("CUDA error: out of memory"),
        RuntimeError("DefaultCPUAllocator: not enough memory: you tried to allocate 9 bytes."),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling cublasCreate(handle)"),
    ],
)
def test_each_way_to_run_out_of_memory_gets_the_advice(error):
    with pytest.raises(PoicoreError, match="pass batch_size=128"), devices.memory_advice():
        raise error


def test_a_gpu_that_is_asked_for_must_be_there(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(PoicoreError, match="Cannot train on cuda"):
        devices.choose_device("cuda")

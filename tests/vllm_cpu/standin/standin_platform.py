"""A platform for vLLM that needs no GPU and no kernels. It hands the work to `standin_worker`."""


def detect():
    return "standin_platform.StandIn"


def __getattr__(name):
    """Defines the class late, as vLLM calls `detect` while the modules that the class needs are still loading."""
    if name != "StandIn":
        raise AttributeError(name)
    import torch
    from vllm.platforms.interface import Platform, PlatformEnum

    class StandIn(Platform):
        _enum = PlatformEnum.OOT
        device_name = device_type = "cpu"
        dispatch_key = "CPU"
        dist_backend = "gloo"
        supported_dtypes = [torch.float32, torch.bfloat16]  # noqa: RUF012
        import_kernels = update_block_size_for_backend = classmethod(lambda cls, *_: None)
        get_device_name = classmethod(lambda cls, device_id=0: "cpu")
        is_pin_memory_available = classmethod(lambda cls: False)

        @classmethod
        def check_and_update_config(cls, config):
            config.parallel_config.worker_cls = "standin_worker.Worker"
            config.scheduler_config.async_scheduling = False

    return StandIn

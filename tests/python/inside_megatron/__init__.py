"""What the tests run in a megatron_on_cpu.worker.Worker, the only process that imports Megatron."""

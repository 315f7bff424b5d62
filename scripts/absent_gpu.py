"""Compiles programs with XLA's real CUDA plugin, for cards that are not there."""

import importlib.metadata
import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
from jax._src import compiler, xla_bridge
from jax._src.interpreters import mlir
from jax._src.lib import xla_client
from jax.experimental import topologies

# The H100 SXM's figures, as a GpuTargetConfigProto. Other cards differ here only in their compute capability.
CARD = """
platform_name: "CUDA"  device_description_str: "H100"  dnn_version_info { major: 9 minor: 10 }
gpu_device_info {
  cuda_compute_capability { major: %d minor: %d }  core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
  threads_per_warp: 32  threads_per_block_limit: 1024  threads_per_core_limit: 2048
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
  registers_per_block_limit: 65536  registers_per_core_limit: 65536
  shared_memory_per_block: 49152  shared_memory_per_block_optin: 232448  shared_memory_per_core: 233472
  l2_cache_size: 52428800  device_memory_size: 84978434048  memory_bandwidth: 3352320000000
}
"""
H100 = 90


def installed(package: str, path: str) -> str:
    return str(importlib.metadata.distribution(package).locate_file(path))


def start(recordings: Path) -> None:
    """Loads the plugin, with the flags that the program gives it."""
    os.environ["XLA_FLAGS"] = (recordings / "xla_flags.txt").read_text("utf-8")
    logging.disable(logging.CRITICAL)  # the missing driver is expected
    jax.config.update("jax_platforms", "cpu")
    xla_bridge.register_plugin("cuda", library_path=installed("jax-cuda13-pjrt", "jax_plugins/xla_cuda13/xla_cuda_plugin.so"))


@dataclass
class Compiled:
    hlo: str
    replicas: int
    temporary_bytes: int
    in_place_bytes: int


def compile_for(architecture: int, path: Path) -> Compiled:
    """Also writes the optimized program beside the recorded one, to be read."""
    devices: list[Any] = topologies.get_topology_desc("gpu", "cuda", target_config=CARD % divmod(architecture, 10), topology="1x1x8").devices
    text = path.read_text("utf-8")
    replicas = len(devices) if "replica_groups" in text else 1
    options = compiler.get_compile_options(replicas, 1, device_assignment=[[index] for index in range(replicas)])
    with mlir.make_ir_context():
        program = devices[0].client.compile(mlir.ir.Module.parse(text), xla_client.DeviceList(tuple(devices[:replicas])), options)
    hlo, memory = program.hlo_modules()[0].to_string(), program.get_compiled_memory_stats()
    path.with_suffix(f".sm_{architecture}.hlo").write_text(hlo, "utf-8")
    return Compiled(hlo, replicas, memory.temp_size_in_bytes, memory.alias_size_in_bytes)

#!/usr/bin/env bash
# Installs both CUDA bundles as a first run would, on a machine with no GPU. Each must load, and stop only for want of a driver.
#
#   scripts/check-cuda-install.sh FULLSTEP
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
for driver in 580.65.06 535.104.05; do
	printf '#!/bin/sh\necho "GPU-0, Stand-in, 81559, 81000, %s, 9.0"\n' "$driver" >"$work/nvidia-smi"
	chmod +x "$work/nvidia-smi"
	PATH=$work:$PATH FULLSTEP_CACHE=$work/cache "$1" doctor --device cuda 2>&1 | tee "$work/log" || true
	grep --quiet 'the NVIDIA driver does not start: libcuda.so.1' "$work/log"
	rm -r "$work/cache"
done

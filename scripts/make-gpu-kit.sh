#!/usr/bin/env bash
# Packs what bench/gpu needs on a machine that has PyTorch, transformers, peft, pyarrow and JAX's
# CUDA plugin, but no Go and no network. Copy the repository with DIR, and run DIR/run from its root.
#
#   scripts/make-gpu-kit.sh DIR PYTHON
set -euo pipefail
kit=$1 python=$2
mkdir -p "$kit"
go build -ldflags '-s -w' -o "$kit/fullstep" ./train
gzip --force "$kit/fullstep"
# Wheels of plain Python, which import as they are.
"$python" -m pip download --quiet --disable-pip-version-check --no-deps --only-binary :all: --python-version 3.12 --dest "$kit/wheels" \
	"$(grep ^trl scripts/requirements/peers.txt)" datasets==4.7.0 dill==0.4.0 multiprocess==0.70.18 liger-kernel

cat >"$kit/run" <<'SCRIPT'
#!/usr/bin/env bash
set -euo pipefail
kit=$(cd "$(dirname "$0")" && pwd) python=${PYTHON:-python3} unpacked=${TMPDIR:-/tmp}/fullstep-kit
for wheel in "$kit"/wheels/*.whl; do "$python" -m zipfile -e "$wheel" "$unpacked"; done
gunzip --stdout "$kit/fullstep.gz" >"$unpacked/fullstep.$$"
chmod +x "$unpacked/fullstep.$$"
mv "$unpacked/fullstep.$$" "$unpacked/fullstep"
FULLSTEP_CUDA_PLUGIN=$("$python" -c 'import glob, site; print(*[f for d in site.getsitepackages() for f in glob.glob(d + "/jax_plugins/xla_cuda*/*plugin.so")][:1])')
export FULLSTEP_CUDA_PLUGIN PYTHONPATH=$unpacked:bench
exec "$python" -m gpu --fullstep "$unpacked/fullstep" "$@"
SCRIPT
chmod +x "$kit/run"
du -sh "$kit"

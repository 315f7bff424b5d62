#!/usr/bin/env bash
# Packs what check-gpu.sh needs on a machine that has PyTorch, transformers, peft, pyarrow and JAX's
# CUDA plugin, but no Go and no network. Copy the repository with DIR, and run DIR/run there.
#
#   scripts/make-gpu-kit.sh DIR PYTHON
set -euo pipefail
kit=$1 python=$2
rm -rf "$kit"
mkdir -p "$kit"
go build -trimpath -ldflags '-s -w' -o "$kit/fullstep" ./train
# Wheels of plain Python, which import as they are.
"$python" -m pip download --quiet --disable-pip-version-check --no-deps --only-binary :all: --python-version 3.12 --dest "$kit/wheels" \
	"$(grep ^trl scripts/requirements/peers.txt)" datasets==4.7.0 dill==0.4.0 multiprocess==0.70.18

cat >"$kit/run" <<'SCRIPT'
#!/usr/bin/env bash
set -euo pipefail
kit=$(cd "$(dirname "$0")" && pwd) python=${PYTHON:-python3}
for wheel in "$kit"/wheels/*.whl; do "$python" -m zipfile -e "$wheel" "${TMPDIR:-/tmp}/fullstep-kit"; done
export PYTHONPATH=${TMPDIR:-/tmp}/fullstep-kit
FULLSTEP_CUDA_PLUGIN=$("$python" -c 'import glob, site; print(*[f for d in site.getsitepackages() for f in glob.glob(d + "/jax_plugins/xla_cuda*/*plugin.so")][:1])')
export FULLSTEP_CUDA_PLUGIN
exec scripts/check-gpu.sh "$kit/fullstep" random "$@"
SCRIPT
chmod +x "$kit/run"
du -sh "$kit"

#!/usr/bin/env bash
# Usage: serve-smolvlm.sh PORT. Serves the model that `need_model` installed, on loopback.
set -euo pipefail
cd "$LOOKOUT_SMOLVLM"
unset PYTHONPATH LD_LIBRARY_PATH
export HF_HUB_OFFLINE=1 HF_HUB_DISABLE_TELEMETRY=1 HF_HUB_DISABLE_UPDATE_CHECK=1 OMP_WAIT_POLICY=passive
exec server/bin/transformers serve smolvlm --host 127.0.0.1 --port "$1" --device cpu

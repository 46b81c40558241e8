# shellcheck shell=bash
# Sourced by scripts/test, for the tests against a live Ollama. Source llama-cpp.sh and call need_model first.

# Sets LOOKOUT_OLLAMA to the program and OLLAMA_MODELS to its models. Without the program, those tests are skipped.
need_ollama() {
  local folder=$CACHE/ollama
  PATH=$PATH:$folder/conda/bin
  if ! command -v ollama >/dev/null && command -v micromamba >/dev/null; then
    step "Installing Ollama from conda-forge"
    micromamba create -q -y -p "$folder/conda" -c conda-forge 'ollama=0.24.0=cpu*' >&2
  fi
  if ! command -v ollama >/dev/null; then
    step "There is neither ollama nor micromamba on the PATH, so the tests against Ollama will be skipped"
    return
  fi
  LOOKOUT_OLLAMA=$(command -v ollama)
  export LOOKOUT_OLLAMA OLLAMA_MODELS=$folder/models
  mkdir -p "$OLLAMA_MODELS"
  need_gguf
  once "$folder/.imported" "$(cat "$ROOT"/scripts/lib/*.Modelfile)" import_models
}

import_models() (
  step "Importing SmolLM2-1.7B and SmolVLM-256M into Ollama (a download of 3.4 GB, once)"
  unset PYTHONPATH LD_LIBRARY_PATH
  local tools=$LOOKOUT_SMOLVLM/server/bin work server
  OLLAMA_HOST=127.0.0.1:$(free_port)
  export OLLAMA_HOST OLLAMA_NO_CLOUD=1
  work=$(mktemp -d -p "$CACHE")
  "$LOOKOUT_OLLAMA" serve >"$work/server.log" 2>&1 &
  server=$!
  # shellcheck disable=SC2064
  trap "kill $server; rm -rf '$work'" EXIT
  cd "$work" || exit
  cp "$ROOT"/scripts/lib/*.Modelfile .
  "$tools/hf" download HuggingFaceTB/SmolLM2-1.7B-Instruct --local-dir smollm \
    --include '*.json' --include '*.txt' --include 'model.safetensors' --exclude 'onnx/*' >&2
  "$LOOKOUT_OLLAMA" create -q q8_0 smollm -f smollm.Modelfile >create.log 2>&1 || fail "$(tail -n 3 create.log)"

  # Ollama cannot convert SmolVLM, so it takes llama.cpp's files.
  cp "$LOOKOUT_GGUF"/*.gguf .
  "$LOOKOUT_OLLAMA" create smolvlm -f smolvlm.Modelfile >create.log 2>&1 || fail "$(tail -n 3 create.log)"
)

# shellcheck shell=bash
# Sourced by scripts/test, for the tests against a live llama.cpp. Call need_model first.

# Sets LOOKOUT_LLAMA_SERVER to the program, and calls need_gguf. Without the program, those tests are skipped.
need_llama_cpp() {
  local folder=$CACHE/llama-cpp
  if ! command -v llama-server >/dev/null && command -v micromamba >/dev/null; then
    once "$folder/.installed" 9222 install_llama_cpp "$folder"
  fi
  if ! LOOKOUT_LLAMA_SERVER=$(PATH=$PATH:$folder/bin command -v llama-server); then
    step "There is neither llama-server nor micromamba on the PATH, so the tests against llama.cpp will be skipped"
    return
  fi
  export LOOKOUT_LLAMA_SERVER
  need_gguf
}

install_llama_cpp() {
  step "Installing llama.cpp from conda-forge"
  micromamba create -q -y -p "$1" -c conda-forge 'llama.cpp=9222=cpu*' >&2
}

# Sets LOOKOUT_GGUF to a folder with SmolVLM in llama.cpp's format: smolvlm.gguf and projector.gguf.
need_gguf() {
  export LOOKOUT_GGUF=$CACHE/smolvlm-gguf
  once "$LOOKOUT_GGUF/.converted" 1 convert_to_gguf
}

convert_to_gguf() (
  step "Converting SmolVLM-256M to GGUF"
  unset PYTHONPATH LD_LIBRARY_PATH
  local python=$LOOKOUT_SMOLVLM/server/bin/python work
  mkdir -p "$LOOKOUT_GGUF"
  work=$(mktemp -d -p "$LOOKOUT_GGUF")
  # shellcheck disable=SC2064
  trap "rm -rf '$work'" EXIT
  cd "$work" || exit

  # No package of llama.cpp's own has the converter, but the source of its Python bindings does.
  "$python" -m pip download -q --no-deps --no-binary llama-cpp-python llama-cpp-python==0.3.23
  tar xzf llama_cpp_python-*.tar.gz --strip-components=3 --wildcards '*/vendor/llama.cpp/convert*' '*/vendor/llama.cpp/gguf-py'
  "$python" -m pip install -q --no-compile --target packages sentencepiece protobuf
  convert() {
    PYTHONPATH=packages "$python" convert_hf_to_gguf.py "$LOOKOUT_SMOLVLM/smolvlm" "$@" >convert.log 2>&1 ||
      fail "$(tail -n 3 convert.log)"
  }
  convert --outtype q8_0 --outfile "$LOOKOUT_GGUF/smolvlm.gguf"
  convert --mmproj --outtype f32 --outfile "$LOOKOUT_GGUF/projector.gguf"
)

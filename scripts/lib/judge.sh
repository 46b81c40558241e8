# shellcheck shell=bash
# Sourced after setup.sh. A person detector, which stands in for a vision model in the benchmark of watches.

# Sets LOOKOUT_DETR to a folder with the detector. Call need_model first.
need_judge() {
  export LOOKOUT_DETR=$CACHE/detr
  # This stamp is inside the environment, so that it goes when need_model makes a new one.
  once "$LOOKOUT_SMOLVLM/server/.judge" "$(<"$ROOT/scripts/requirements/judge.txt")" install_judge_packages
  once "$LOOKOUT_DETR/.installed" 1 install_detr
}

install_judge_packages() (
  step "Installing the Python packages in scripts/requirements/judge.txt"
  unset PYTHONPATH LD_LIBRARY_PATH
  pip_install "$LOOKOUT_SMOLVLM/server" judge
)

install_detr() (
  step "Downloading DETR (167 MB, once)"
  unset PYTHONPATH LD_LIBRARY_PATH
  "$LOOKOUT_SMOLVLM/server/bin/hf" download facebook/detr-resnet-50 config.json preprocessor_config.json model.safetensors \
    --local-dir "$LOOKOUT_DETR" >&2
)

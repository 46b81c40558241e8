# shellcheck shell=bash
# Sourced by the scripts. Each need_* function installs one thing if it is missing.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
CACHE=${LOOKOUT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/lookout}
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$ROOT/target}
export HF_HUB_DISABLE_TELEMETRY=1 HF_HUB_DISABLE_UPDATE_CHECK=1 PIP_DISABLE_PIP_VERSION_CHECK=1

step() { printf '==> %s\n' "$*" >&2; }

fail() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

free_port() { python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'; }

# once STAMP KEY COMMAND...: runs COMMAND unless it has already succeeded for this KEY.
once() {
  local stamp=$1 key
  key=$(sha256sum <<<"$2")
  shift 2
  [[ -f $stamp && $(<"$stamp") == "$key" ]] && return
  "$@"
  echo "$key" >"$stamp"
}

# pip_install VENV NAME: installs scripts/requirements/NAME.txt, with a line for each download.
# Most modules are never imported, so none is compiled ahead.
pip_install() {
  "$1/bin/python" -m pip install --no-compile -r "$ROOT/scripts/requirements/$2.txt" |
    sed -un -E 's/^(Collecting [^ ]+|Installing collected packages).*/    \1/p' >&2
}

need_packages() {
  if ! command -v apt-get >/dev/null; then
    step "No apt here; going on as if your system's equivalents of these were installed: $*"
    return
  fi
  local package missing=() sudo=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  step "Installing ${missing[*]}"
  ((EUID == 0)) || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq >&2
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >&2
}

need_rust() {
  local wanted found
  wanted=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$ROOT/Cargo.toml")
  found=$(cargo --version 2>/dev/null | cut -d' ' -f2) || true
  if printf '%s\n' "$wanted" "$found" | sort --check=quiet --version-sort; then return; fi

  # A distribution's own Rust is too old. The user's default toolchain is left as it is.
  PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
  export RUSTUP_TOOLCHAIN=$wanted
  if ! command -v rustup >/dev/null; then
    step "Installing Rust $wanted with rustup"
    curl --proto '=https' -fsS https://sh.rustup.rs | sh -s -- -y --no-modify-path --default-toolchain "$wanted" >&2
  fi
  rustup which cargo >/dev/null 2>&1 || rustup toolchain install --no-self-update "$wanted" >&2
}

# Uses the sourced ROS 2, or else a private one of the distribution in WANTED_ROS.
need_ros() {
  if [[ -n ${ROS_DISTRO:-} && -n ${AMENT_PREFIX_PATH:-} ]]; then
    [[ ${WANTED_ROS:-$ROS_DISTRO} == "$ROS_DISTRO" ]] || fail "$ROS_DISTRO is sourced; use a shell without it"
    step "Using the sourced ROS 2 ($ROS_DISTRO)"
    return
  fi
  local installer=$ROOT/scripts/lib/private-ros.sh name=${WANTED_ROS:-jazzy} folder=$CACHE/ros${WANTED_ROS:+-$WANTED_ROS}
  once "$folder/.installed" "$(cat "$installer" "$ROOT/scripts/requirements/ros-$name.txt")" \
    bash "$installer" "$folder" "$name"
  # shellcheck source=/dev/null
  source "$folder/setup.bash"
}

# need_python NAME...: sets PYTHON to an interpreter with rclpy and the named requirements.
# It has an environment of its own, so that nothing is installed into a system ROS.
need_python() {
  local name venv
  venv=$CACHE/python-$(echo "$ROS_DISTRO $(command -v python3)" | sha256sum | cut -c1-8)
  once "$venv/.created" "$(python3 --version)" create_python "$venv"
  for name; do
    once "$venv/.$name" "$(<"$ROOT/scripts/requirements/$name.txt")" add_to_python "$venv" "$name"
  done
  export PYTHON=$venv/bin/python
}

create_python() {
  python3 -m venv --clear "$1"
  python3 -c 'import site; print(*site.getsitepackages(), sep="\n")' \
    >"$("$1/bin/python" -c 'import site; print(site.getsitepackages()[0])')/ros.pth"
}

add_to_python() {
  step "Installing the Python packages in scripts/requirements/$2.txt"
  pip_install "$@"
}

# need_interfaces FOLDER...: builds these packages of messages, and sources them.
need_interfaces() {
  local folder name prefix=$CACHE/interfaces-$ROS_DISTRO
  mkdir -p "$prefix"
  for folder; do
    name=$(sed -n 's|.*<name>\(.*\)</name>.*|\1|p' "$folder/package.xml")
    once "$prefix/.$name" "$ROS_DISTRO $(find "$folder" -type f -print0 | sort -z | xargs -0 cat)" \
      build_interfaces "$folder" "$prefix"
    set +u
    # shellcheck source=/dev/null
    source "$prefix/share/$name/local_setup.bash"
    set -u
  done
  # colcon would add it, and on that change Cargo would compile the bindings to rcl and all of lookout again.
  export CMAKE_PREFIX_PATH=${CMAKE_PREFIX_PATH:+$CMAKE_PREFIX_PATH:}$prefix
}

build_interfaces() (
  step "Generating the messages in ${1#"$ROOT"/}"
  build=$(mktemp -d)
  trap 'rm -rf "$build"' EXIT
  cmake -Wno-dev -S "$1" -B "$build" -DBUILD_TESTING=OFF "-DCMAKE_INSTALL_PREFIX=$2" >/dev/null
  make -s -C "$build" -j "$(nproc)" install >/dev/null
)

# Sets LOOKOUT_SMOLVLM to a folder with the model and the server that runs it.
need_model() {
  export LOOKOUT_SMOLVLM=$CACHE/smolvlm
  once "$LOOKOUT_SMOLVLM/.installed" "$(<"$ROOT/scripts/requirements/model.txt")" install_model
}

install_model() (
  step "Installing SmolVLM-256M and its server (3 GB, a few minutes, once)"
  unset PYTHONPATH LD_LIBRARY_PATH
  rm -rf "$LOOKOUT_SMOLVLM/server"
  install_torch "$LOOKOUT_SMOLVLM/server"
  pip_install "$LOOKOUT_SMOLVLM/server" model
  cd "$LOOKOUT_SMOLVLM" || exit
  server/bin/hf download HuggingFaceTB/SmolVLM-256M-Instruct --local-dir smolvlm \
    --include '*.json' --include '*.txt' --include '*.safetensors' --exclude 'onnx/*' >&2
  # One tile for each picture instead of 17: seconds for a question on a CPU, not half a minute.
  sed -i -E 's/("longest_edge": )2048/\1512/' smolvlm/preprocessor_config.json
)

# install_torch FOLDER: makes a Python environment with PyTorch for the CPU.
# The build on PyPI brings 4 GB of GPU libraries, so pip takes it only if PyTorch's own index cannot be reached.
install_torch() {
  if command -v micromamba >/dev/null; then
    micromamba create -q -y -p "$1" -c conda-forge python=3.12 pip pytorch-cpu=2.13.0 'torchvision=0.28.0=cpu*' >&2
  else
    python3 -m venv "$1"
    "$1/bin/python" -m pip install -q --no-compile --extra-index-url https://download.pytorch.org/whl/cpu \
      torch==2.16.0 torchvision==0.29.2 >&2
  fi
}

# Sets LOOKOUT_SIGLIP to a folder with the image-text model. Call need_model first.
need_siglip() {
  export LOOKOUT_SIGLIP=$CACHE/siglip
  once "$LOOKOUT_SIGLIP/.installed" 1 install_siglip
}

install_siglip() (
  step "Downloading SigLIP (813 MB, once)"
  unset PYTHONPATH LD_LIBRARY_PATH
  "$LOOKOUT_SMOLVLM/server/bin/hf" download google/siglip-base-patch16-224 config.json tokenizer.json model.safetensors \
    --local-dir "$LOOKOUT_SIGLIP" >&2
)

# Sets LOOKOUT_NTFY to an ntfy server, if one can be had. Without it, the test that needs one is skipped.
need_ntfy() {
  if ! command -v ntfy >/dev/null && command -v micromamba >/dev/null; then
    once "$CACHE/ntfy/.installed" 2.17.0 micromamba create -q -y -p "$CACHE/ntfy" -c conda-forge ntfy=2.17.0 >&2
  fi
  LOOKOUT_NTFY=$(PATH=$PATH:$CACHE/ntfy/bin command -v ntfy || true)
  export LOOKOUT_NTFY
}

need_toolchain() {
  mkdir -p "$CACHE"
  need_packages build-essential ca-certificates cmake curl libclang-dev libosmesa6 nasm python3-dev python3-venv
  need_rust
  need_ros
}

# Builds in the background, so that downloads go on meanwhile. The build ends if this script does.
start_build() {
  step "Building lookout (a few minutes on two cores, once)"
  env -C "$ROOT" setpriv --pdeathsig TERM cargo build --locked "$@" &
  BUILD_PID=$!
}

finish_build() { wait "$BUILD_PID"; }

# Debian has Chromium as a package. Ubuntu's is a snap, which Playwright cannot drive.
need_browser() {
  if grep -qx ID=debian /etc/os-release; then
    need_packages chromium
  elif ! command -v chromium >/dev/null; then
    once "$CACHE/.browser" "$("$PYTHON" -m playwright --version)" "$PYTHON" -m playwright install --with-deps chromium
  fi
}

# Keeps DDS on this machine, and away from any robot that runs on it.
isolate_ros() {
  keep_ros_local
  export ROS_DOMAIN_ID=$((10 + RANDOM % 10))
}

# Keeps DDS on this machine, in the user's own domain.
keep_ros_local() {
  export ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST
  unset ROS_STATIC_PEERS ROS_DISCOVERY_SERVER FASTRTPS_DEFAULT_PROFILES_FILE FASTDDS_DEFAULT_PROFILES_FILE
  if [[ $ROS_DISTRO == humble ]]; then export ROS_LOCALHOST_ONLY=1; fi
}

//! The node's executable. It handles `--help` and `--version`, and otherwise runs [`App`].

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use lookout::app::{App, MODEL_THREADS_VARIABLE};

const USAGE: &str = "\
The lookout node. Start it with `ros2 launch lookout lookout.launch.py`, or directly:

    lookout_node --ros-args --params-file config/lookout.yaml -p llm.model:=NAME";

fn main() -> ExitCode {
    match std::env::args().nth(1).as_deref() {
        Some("-h" | "--help") => println!("{USAGE}"),
        Some("-V" | "--version") => println!("lookout_node {}", env!("CARGO_PKG_VERSION")),
        _ => return run(),
    }
    ExitCode::SUCCESS
}

fn run() -> ExitCode {
    if cfg!(feature = "siglip")
        && std::env::var_os(MODEL_THREADS_VARIABLE).is_none()
        && let Ok(program) = std::env::current_exe()
    {
        // Re-execute this program with the variable set, which keeps the process id. If that fails, we carry on, and
        // `App` logs a warning.
        let _ = Command::new(program).args(std::env::args_os().skip(1)).env(MODEL_THREADS_VARIABLE, "1").exec();
    }
    App::new().run()
}

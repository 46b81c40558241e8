//! The node's executable. It handles `--help` and `--version`, and otherwise runs [`App`].

use std::process::ExitCode;

use lookout::app::App;

const USAGE: &str = "\
The lookout node. Start it with `ros2 launch lookout lookout.launch.py`, or directly:

    lookout_node --ros-args --params-file config/lookout.yaml -p llm.model:=NAME";

fn main() -> ExitCode {
    match std::env::args().nth(1).as_deref() {
        Some("-h" | "--help") => println!("{USAGE}"),
        Some("-V" | "--version") => println!("lookout_node {}", env!("CARGO_PKG_VERSION")),
        _ => return App::new().run(),
    }
    ExitCode::SUCCESS
}

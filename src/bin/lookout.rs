//! The `lookout` command, with which an operator talks to a node or a bag. The code is in the library.

fn main() -> std::process::ExitCode {
    lookout::run_command()
}

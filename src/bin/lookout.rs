//! The operator's command.

fn main() -> std::process::ExitCode {
    lookout::run_command()
}

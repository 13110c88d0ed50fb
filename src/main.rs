fn main() -> std::process::ExitCode {
    hotbed::cli::main()
}

use crate::support::harness::*;

#[test]
fn every_default_library_does_its_real_work_offline() {
    let hotbed = Hotbed::new();
    let source = include_str!("../../programs/libraries.py");
    let checks: Vec<_> =
        source.lines().filter_map(|line| line.strip_prefix("def check_")?.strip_suffix("():")).collect();
    let failures: Vec<_> = checks
        .iter()
        .map(|name| (name, hotbed.run(&format!("{source}\ncheck_{name}()"), &[])))
        .filter(|(_, run)| run["status"] != "succeeded" || run["stderr"] != "")
        .map(|(name, run)| format!("{name}: {}\n{}", run["status"], text(&run["stderr"])))
        .collect();
    assert!(checks.len() > 20 && failures.is_empty(), "{}", failures.join("\n"));
}

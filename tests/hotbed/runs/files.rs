use std::io::{Read, Write};
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::harness::*;

const COPY_ALL: &str = "import os, shutil; _ = shutil.copytree(os.environ['INPUT_DIR'], '.', dirs_exist_ok=True)";

#[test]
fn the_readmes_example_gives_a_table_and_a_chart() {
    let hotbed = Hotbed::new();
    hotbed.write("analysis.py", include_str!("../../../docs/example/analysis.py"));
    hotbed.write("sales.csv", include_str!("../../../docs/example/sales.csv"));
    let output = hotbed.output(&["run", "analysis.py", "--input", "sales.csv", "--output", "out/"]);
    assert!(output.status.success() && String::from_utf8_lossy(&output.stdout).contains("| north"), "{output:?}");
    assert_eq!(hotbed.read("out/totals.csv"), "region,amount\nnorth,750.5\nsouth,630.0\neast,385.75\nwest,300.0\n");
    assert!(std::fs::read(hotbed.path("out/totals.png")).unwrap().starts_with(b"\x89PNG"));
}

#[test]
fn names_and_bytes_come_back_as_they_went_in_even_after_a_restart() {
    let hotbed = Hotbed::new();
    let names = ["東京.csv", "été (v2) #1.csv", "-r %2F?\"'\\\n.txt", ".hidden", "tree/a/b.bin", "tree/empty"];
    let content = |name: &str| if name.ends_with("empty") { vec![] } else { [name.as_bytes(), b"\0\xff\r\n"].concat() };
    for name in names {
        hotbed.write(&format!("in/{name}"), content(name));
    }
    std::fs::create_dir(hotbed.path("in/tree/hollow")).unwrap();
    let paths: Vec<_> = names[..4].iter().chain(&["tree/"]).map(|name| format!("--input=in/{name}")).collect();
    let options: Vec<_> = paths.iter().map(String::as_str).chain(["--output", "now"]).collect();
    let run = hotbed.succeed(&format!("{COPY_ALL}\nos.path.isdir('tree/hollow')"), &options);
    assert_eq!((&run["value"], output_paths(&run).len()), (&json!(true), names.len()));

    hotbed.output(&["stop"]);
    assert_eq!(hotbed.json(&["runs", "fetch", text(&run["id"]), "--output", "later"]), run);
    for name in names {
        for folder in ["now", "later"] {
            assert_eq!(std::fs::read(hotbed.path(folder).join(name)).unwrap(), content(name));
        }
        let listed = run["outputs"].as_array().unwrap().iter().find(|output| output["path"] == name).unwrap();
        assert_eq!(listed["sha256"], hex::encode(Sha256::digest(content(name))));
    }

    hotbed.json(&["runs", "delete", text(&run["id"])]);
    assert_refused(&hotbed.json(&["runs", "show", text(&run["id"])]), "not_found", "no run");
    assert_eq!(hotbed.stored_packs(), 0);
}

#[test]
fn inputs_are_where_they_are_promised_and_read_only() {
    let hotbed = Hotbed::new();
    hotbed.write("data.txt", "x");
    let code = "
import os
folder, path = os.environ['INPUT_DIR'], os.environ['INPUT_DIR'] + '/data.txt'
changes = [lambda: open(path, 'a'), lambda: os.unlink(path), lambda: os.chmod(path, 0o666),
           lambda: open(folder + '/new', 'w'), lambda: os.rename(folder, folder + '2')]
for change in changes:
    try: change()
    except PermissionError: print('refused')
[folder, os.environ['OUTPUT_DIR'], os.getcwd()]";
    let run = hotbed.succeed(code, &["--input", "data.txt", "--workspace", "w", "--chat", "c", "--message", "m"]);
    assert_eq!(run["stdout"], "refused\n".repeat(5));
    assert_eq!(run["value"], json!(["/tmp/w/c/m/input", "/tmp/w/c/m/output", "/tmp/w/c/m/output"]));
    assert_eq!([&run["input_dir"], &run["output_dir"]], [&run["value"][0], &run["value"][1]]);
}

#[test]
fn private_outputs_are_the_callers_and_links_are_not_followed() {
    let hotbed = Hotbed::new();
    let code = "
import os, socket
os.mkdir('private', 0o700)
os.write(os.open('private/key', os.O_CREAT | os.O_WRONLY, 0o600), b'mine')
os.chmod('private', 0)
os.symlink('/etc/shadow', 'link'); os.symlink('/etc', 'folder'); os.mkfifo('fifo')
socket.socket(socket.AF_UNIX).bind('socket')
open(b'\\xff', 'w').close()";
    let run = hotbed.succeed(code, &["--output", "out"]);
    assert_eq!((output_paths(&run), &*hotbed.read("out/private/key")), (vec!["private/key"], "mine"));
    assert_eq!(hotbed.path("out/private").metadata().unwrap().permissions().mode() & 0o700, 0o700);
    let skipped: Vec<_> = run["skipped"].as_array().unwrap().iter().map(|skipped| text(&skipped["path"])).collect();
    assert_eq!(skipped, ["fifo", "folder", "link", "socket", "?"]);
}

#[test]
fn no_link_on_the_host_leads_a_run_elsewhere() {
    let hotbed = Hotbed::new();
    hotbed.write("elsewhere/precious", "as it was");
    hotbed.write("out/.keep", "");
    symlink("../elsewhere", hotbed.path("out/folder")).unwrap();
    symlink("../elsewhere/precious", hotbed.path("out/file")).unwrap();
    let code =
        "import os; os.mkdir('folder'); open('file', 'w').write('new'); open('folder/precious', 'w').write('new')";
    assert_refused(&hotbed.run(code, &["--output", "out", LIGHT[0], LIGHT[1]]), "invalid_input", "folder/precious");
    assert_eq!([hotbed.read("elsewhere/precious"), hotbed.read("out/file")], ["as it was", "new"]);

    hotbed.write("in/real", "x");
    symlink("real", hotbed.path("in/inside")).unwrap();
    assert_eq!(output_paths(&hotbed.succeed(COPY_ALL, &["--input", "in"])), ["in/inside", "in/real"]);
    symlink("../elsewhere/precious", hotbed.path("in/outside")).unwrap();
    assert_refused(&hotbed.run(COPY_ALL, &["--input", "in"]), "invalid_input", "in/outside is a link");
}

#[test]
fn thousands_of_files_pass_through() {
    let hotbed = Hotbed::new();
    for number in 0..6000 {
        hotbed.write(&format!("in/{}/{number}", number % 7), number.to_string());
    }
    assert_eq!(output_paths(&hotbed.succeed(COPY_ALL, &["--input", "in", "--output", "out"])).len(), 6000);
    assert!((0..6000).all(|number| hotbed.read(&format!("out/in/{}/{number}", number % 7)) == number.to_string()));
}

#[test]
fn a_gigabyte_passes_through_a_sandbox_with_less_memory_than_that() {
    let hotbed = Hotbed::new();
    let block = |number: u32| number.to_be_bytes().repeat(1 << 18);
    let (mut file, mut digest) = (std::fs::File::create(hotbed.path("large.bin")).unwrap(), Sha256::new());
    for block in (0..1024).map(block) {
        file.write_all(&block).unwrap();
        digest.update(block);
    }
    let run = hotbed.succeed(COPY_ALL, &["--input", "large.bin", "--output", "out"]);
    assert_eq!(run["outputs"][0]["sha256"], hex::encode(digest.finalize()));
    let (mut copy, mut read) = (std::fs::File::open(hotbed.path("out/large.bin")).unwrap(), vec![0; 1 << 20]);
    assert!((0..1024).all(|number| copy.read_exact(&mut read).is_ok() && read == block(number)));
}

#[test]
fn a_damaged_output_is_not_passed_off_as_whole() {
    let hotbed = Hotbed::new();
    let run = hotbed.succeed("open('a', 'w').write('right')", &[]);
    hotbed.write(&format!("home/outputs/{}", text(&run["id"])), "wrong");
    assert_refused(&hotbed.json(&["runs", "fetch", text(&run["id"]), "--output", "out"]), "invalid_input", "checksum");
    assert_eq!(hotbed.path("out").read_dir().unwrap().count(), 0);
}

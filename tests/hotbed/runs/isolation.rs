use serde_json::json;

use crate::support::harness::*;

#[test]
fn nothing_lasts_into_the_next_run() {
    let hotbed = Hotbed::new();
    let leave = "
import ctypes, os, pandas, pathlib, subprocess
for folder in ('.', '/tmp', '/dev/shm', os.environ['HOME']):
    os.makedirs(f'{folder}/left/deep'); pathlib.Path(f'{folder}/left/deep/over').write_text('x')
    os.chmod(f'{folder}/left', 0)
assert ctypes.CDLL(None).mq_open(b'/left', os.O_CREAT, 0o600, None) >= 0
subprocess.Popen(['sleep', '900'], start_new_session=True)
pandas.read_csv = 'patched'
os.environ['LEFT'] = 'over'";
    let look = "
import glob, os, pandas
folders = ('.', '/tmp', '/dev/shm', '/dev/mqueue', os.environ['HOME'])
[
    [folder for folder in folders if os.path.exists(f'{folder}/left')],
    [path for path in glob.glob('/proc/*/comm') if open(path).read() == 'sleep\\n'],
    callable(pandas.read_csv), os.environ.get('LEFT'), len(open('/proc/sysvipc/shm').readlines()),
]";
    let same_place = ["--chat", "c", "--message", "m"];
    let nothing = json!([[], [], true, null, 1]);
    assert_status(&hotbed.run(leave, &same_place), "succeeded");
    let sandbox = hotbed.sandboxes();
    assert_eq!(hotbed.run(look, &same_place)["value"], nothing);
    assert_eq!(hotbed.sandboxes(), sandbox, "the second run should have been warm");

    // What cannot be wiped costs the sandbox its life.
    assert_status(
        &hotbed.run("import ctypes; assert ctypes.CDLL(None).shmget(7, 4096, 0o1600) >= 0", &[]),
        "succeeded",
    );
    assert_eq!(hotbed.run(look, &same_place)["value"], nothing);
    eventually("the old sandbox is gone", || !hotbed.sandboxes().contains(&sandbox[0]));
}

#[test]
fn each_run_has_its_own_random_numbers() {
    let hotbed = Hotbed::new();
    let draw = || hotbed.run("import numpy, random; [numpy.random.rand(), random.random()]", &[])["value"].take();
    let (first, second) = (draw(), draw());
    assert!(first[0].is_f64() && first[0] != second[0] && first[1] != second[1]);
}

#[test]
fn a_port_that_one_run_served_on_is_free_for_the_next() {
    let hotbed = Hotbed::new();
    let serve = "import socket\nserver = socket.socket(); server.bind(('', 8000)); server.listen()\n\
                 client = socket.create_connection(('localhost', 8000))\nserver.accept()[0].close(); client.recv(1); client.close()";
    hotbed.succeed(serve, &[]);
    let sandbox = hotbed.sandboxes();
    hotbed.succeed(serve, &[]);
    assert!(is_on_cluster() || hotbed.sandboxes() == sandbox, "the second run should have been warm");
}

#[test]
fn a_sandbox_with_too_many_files_to_wipe_is_replaced() {
    let hotbed = Hotbed::new();
    hotbed.succeed("", &[]);
    let first = hotbed.sandboxes();
    hotbed.succeed("for n in range(40_000): open(f'/tmp/{n}', 'w').close()", &[]);
    eventually("it is gone", || !hotbed.sandboxes().contains(&first[0]));
    assert_eq!(hotbed.succeed("import os; os.path.exists('/tmp/7')", &[])["value"], false);
}

#[test]
fn a_sandbox_is_locked_down() {
    let hotbed = Hotbed::new();
    let code = "
import os, socket
status = dict(line.split(':\\t') for line in open('/proc/self/status').read().splitlines() if ':\\t' in line)
def allowed(action, *arguments):
    try: action(*arguments)
    except OSError: return False
    return True
others = [int(pid) for pid in os.listdir('/proc') if pid.isdigit() and int(pid) != os.getpid()]
{
    'ids': [*os.getresuid(), *os.getresgid(), *os.getgroups()],
    'status': [status[name] for name in ('CapPrm', 'CapEff', 'NoNewPrivs', 'Seccomp')],
    'devices': [name for _, name in socket.if_nameindex() if int(open(f'/sys/class/net/{name}/flags').read(), 16) & 1],
    'read_only_root': bool(os.statvfs('/').f_flag & os.ST_RDONLY),
    'reaches_others': any(allowed(os.kill, pid, 0) or allowed(open, f'/proc/{pid}/mem') for pid in others),
    'reaches_stream': allowed(open, '/proc/1/fd/1', 'w'),
    'becomes_root': allowed(os.setuid, 0),
    'moves_folders': allowed(os.rename, os.getcwd(), '/tmp/moved') or allowed(os.rename, '/tmp/default', '/tmp/moved'),
    'descriptors': sorted(map(int, os.listdir('/proc/self/fd'))),
}";
    let none = "0000000000000000";
    let expected = json!({
        "ids": [61000, 61000, 61000, 61000, 61000, 61000], "status": [none, none, "1", "2"], "devices": ["lo"],
        "read_only_root": true, "reaches_others": false, "reaches_stream": false, "becomes_root": false,
        "moves_folders": false, "descriptors": [0, 1, 2, 3, 1000],
    });
    assert_eq!(hotbed.succeed(code, &[])["value"], expected);
}

#[test]
fn the_engine_keeps_no_log_and_gives_no_swap() {
    let hotbed = Hotbed::new();
    hotbed.succeed("pass", &[]);
    let format = "{{.HostConfig.LogConfig.Type}} {{.HostConfig.Memory}} {{.HostConfig.MemorySwap}}";
    assert_eq!(docker(&["inspect", "--format", format, &hotbed.sandboxes()[0]]), ["none 268435456 268435456"]);
}

#[test]
fn hardening_breaks_no_library() {
    let code = "
import getpass, os, pathlib, pwd, socket, tempfile
import matplotlib.pyplot
(pathlib.Path.home() / 'note').write_text('x')
tempfile.TemporaryFile().close()
with open('/dev/stdout', 'w') as stdout: stdout.write(getpass.getuser())
server = socket.create_server((socket.gethostname(), 8000))
[pwd.getpwuid(os.getuid()).pw_dir == str(pathlib.Path.home()), socket.create_connection(('sandbox', 8000)).send(b'x')]";
    let hotbed = Hotbed::new();
    for options in [&[][..], &LIGHT] {
        let run = hotbed.run(code, options);
        assert_eq!([&run["stdout"], &run["stderr"], &run["value"]], [&json!("hotbed"), &json!(""), &json!([true, 1])]);
    }
}

#[test]
fn workspaces_share_neither_runs_nor_sandboxes() {
    let hotbed = Hotbed::new();
    let run = hotbed.succeed("open('a', 'w').write('x')", &["--workspace", "acme"]);
    assert!(text(&run["output_dir"]).starts_with("/tmp/acme/"));
    let id = text(&run["id"]);
    for command in [&["show", id][..], &["cancel", id], &["delete", id], &["fetch", id, "--output", "out"]] {
        assert_refused(&hotbed.json(&[&["runs"], command].concat()), "not_found", id);
    }
    assert_eq!(hotbed.json(&["runs", "list"]), json!([]));
    hotbed.succeed("pass", &[]);
    assert_eq!(hotbed.sandboxes().len(), 2);
}

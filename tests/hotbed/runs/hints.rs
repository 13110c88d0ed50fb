use crate::support::harness::*;

#[test]
fn common_failures_say_what_to_do() {
    let hotbed = Hotbed::new();
    hotbed.write("sales.csv", "a\n1\n");
    hotbed.write("docs/plan.docx", "");
    let options = ["--input", "sales.csv", "--input", "docs", "--chat", "c", "--message", "m"];
    for (code, hint) in [
        ("import pandas as pd; pd.read_csv('sales.csv')", r#"os.environ["INPUT_DIR"] + "/sales.csv""#),
        ("open('/mnt/data/sales.csv')", r#"os.environ["INPUT_DIR"] + "/sales.csv""#),
        ("import docx; docx.Document('plan.docx')", "/docs/plan.docx"),
        ("open('other.csv')", "sales.csv, docs/plan.docx"),
        ("import torch", "no module \"torch\""),
        ("import requests; requests.get('http://service.invalid')", "no network"),
        ("open('/report.txt', 'w')", "OUTPUT_DIR"),
        ("open('/mnt/data/report.txt', 'w')", "OUTPUT_DIR"),
        ("import pandas as pd; pd.DataFrame().to_csv('/mnt/data/a.csv')", "OUTPUT_DIR"),
        ("import os; open(os.environ['INPUT_DIR'] + '/sales.csv', 'a')", "Inputs are read-only"),
        ("import pandas as pd; pd.DataFrame().to_parquet('a')", "cannot install"),
        ("input()", "no stdin"),
        ("import subprocess; subprocess.run(['ffmpeg', '-i', 'sales.csv'])", "no program \"ffmpeg\""),
        ("import subprocess; subprocess.run('ls -l')", "shell=True"),
        ("import subprocess; subprocess.run(['ls'], cwd='nowhere')", "sales.csv, docs/plan.docx"),
        ("df.head()", "`keep_state`"),
    ] {
        let run = hotbed.run(code, &options);
        assert_status(&run, "failed");
        assert_mentions(&run["hint"], hint);
        assert!(!text(&run["hint"]).contains("/tmp/default"), "the next run has another folder: {}", run["hint"]);
    }
    assert_mentions(&hotbed.run("input()", &[])["stderr"], "EOFError");
    assert_mentions(&hotbed.run("open('/tmp/report.txt', 'w').close()", &[])["hint"], "\"/tmp/report.txt\" is outside");
    let deeper = "import os; os.mkdir('/tmp/output'); open('/tmp/output/a.csv', 'w'); open('b.csv', 'w')";
    assert_mentions(&hotbed.run(deeper, &[])["hint"], "/tmp/output/a.csv");
    assert!(hotbed.run("open('/tmp/a.csv', 'w'); open('a.csv', 'w')", &[])["hint"].is_null());
    assert!(hotbed.run("{}['sales.csv']", &options)["hint"].is_null());
}

#[test]
fn a_session_is_told_once_of_a_file_outside_its_output_folder() {
    let hotbed = Hotbed::new();
    let hint = |code| hotbed.succeed(code, &["--keep-state", "--chat", "c"])["hint"].clone();
    assert!(hint("open('kept.csv', 'w').close()").is_null());
    assert_mentions(&hint("open('/tmp/report.csv', 'w').close()"), "\"/tmp/report.csv\" is outside");
    assert!(hint("1").is_null());
}

use crate::support::harness::*;

#[test]
fn common_failures_say_what_to_do() {
    let hotbed = Hotbed::new();
    hotbed.write("sales.csv", "a\n1\n");
    hotbed.write("docs/plan.docx", "");
    let options = ["--input", "sales.csv", "--input", "docs", "--chat", "c", "--message", "m"];
    for (code, hint) in [
        ("import pandas as pd; pd.read_csv('/content/sales.csv')", r#"os.environ["INPUT_DIR"] + "/sales.csv""#),
        ("import docx; docx.Document('plan.docx')", "/docs/plan.docx"),
        ("open('other.csv')", "sales.csv, docs/plan.docx"),
        ("import torch", "no module \"torch\""),
        ("import requests; requests.get('http://service.invalid')", "no network"),
        ("open('/report.txt', 'w')", "OUTPUT_DIR"),
        ("import pandas as pd; pd.DataFrame().to_csv('/content/a.csv')", "OUTPUT_DIR"),
        ("import os; open(os.environ['INPUT_DIR'] + '/sales.csv', 'a')", "Inputs are read-only"),
        ("import pandas as pd; pd.DataFrame().to_hdf('a', key='a')", "sets `install`"),
        ("import fitz", "it has pdfplumber, pypdf"),
        ("import locale; locale.setlocale(locale.LC_ALL, 'fi_FI.UTF-8')", "de_DE.UTF-8, en_GB.UTF-8"),
        (
            "import PIL.Image, pytesseract; pytesseract.image_to_string(PIL.Image.new('L', (9, 9)), 'fin')",
            "deu, eng, fra",
        ),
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

#[test]
fn a_timeout_shows_where_each_process_stood() {
    let code = "
import multiprocessing, subprocess, time
def stuck(_):
    time.sleep(900)
subprocess.Popen(['sleep', '901'])
multiprocessing.Pool(1).map(stuck, [1])";
    let run = Hotbed::new().run(code, &["--timeout", "3s", LIGHT[0], LIGHT[1]]);
    assert_status(&run, "timed_out");
    for place in ["line 6 in <module>", "line 4 in stuck", "Running sleep 901"] {
        assert_mentions(&run["stderr"], place);
    }
    assert_mentions(&run["hint"], "joblib");
}

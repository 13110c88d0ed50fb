use crate::support::harness::*;

#[test]
fn common_failures_say_what_to_do() {
    let hotbed = Hotbed::new();
    hotbed.write("sales.csv", "a\n1\n");
    hotbed.write("docs/plan.docx", "");
    let options = ["--input", "sales.csv", "--input", "docs", "--chat", "c", "--message", "m"];
    for (code, hint) in [
        ("import pandas as pd; pd.read_csv('sales.csv')", "/tmp/default/c/m/input/sales.csv"),
        ("open('/mnt/data/sales.csv')", "/tmp/default/c/m/input/sales.csv"),
        ("import docx; docx.Document('plan.docx')", "/tmp/default/c/m/input/docs/plan.docx"),
        ("open('other.csv')", "sales.csv, docs/plan.docx"),
        ("import torch", "no module \"torch\""),
        ("import requests; requests.get('http://service.invalid')", "no network"),
        ("open('/report.txt', 'w')", "/tmp/default/c/m/output"),
        ("open('/mnt/data/report.txt', 'w')", "/tmp/default/c/m/output"),
        ("import pandas as pd; pd.DataFrame().to_csv('/mnt/data/a.csv')", "/tmp/default/c/m/output"),
        ("import os; open(os.environ['INPUT_DIR'] + '/sales.csv', 'a')", "Inputs are read-only"),
        ("import pandas as pd; pd.DataFrame().to_parquet('a')", "cannot install"),
        ("input()", "no stdin"),
    ] {
        let run = hotbed.run(code, &options);
        assert_status(&run, "failed");
        assert_mentions(&run["hint"], hint);
    }
    assert_mentions(&hotbed.run("input()", &[])["stderr"], "EOFError");
    assert_mentions(&hotbed.run("open('/tmp/report.txt', 'w').close()", &[])["hint"], "\"/tmp/report.txt\" is outside");
    let deeper = "import os; os.mkdir('/tmp/output'); open('/tmp/output/a.csv', 'w'); open('b.csv', 'w')";
    assert_mentions(&hotbed.run(deeper, &[])["hint"], "/tmp/output/a.csv");
    assert!(hotbed.run("open('/tmp/a.csv', 'w'); open('a.csv', 'w')", &[])["hint"].is_null());
    assert!(hotbed.run("{}['sales.csv']", &options)["hint"].is_null());
}

//! A result's `displays` and `exception`.

use serde_json::json;

use crate::support::harness::*;

#[test]
fn what_is_displayed_is_listed_in_order_and_is_readable_on_stdout() {
    let code = "
import matplotlib.pyplot as plt, pandas as pd
from IPython.display import HTML, Image, Markdown, clear_output, display as show
totals = pd.DataFrame({'k': list('aab'), 'v': [1, 2, None]}).groupby('k').max()
display(totals, 'text')
clear_output()
show(HTML('<h1>Title</h1><script>x</script>a &amp; b'), Markdown('**bold**'))
plt.plot([1]); plt.savefig('/mnt/data/saved.png'); plt.show()
display(Image('saved.png'))
plt.plot([2])
pd.Series([5], name='n')";
    let run = Hotbed::new().run(code, &[]);
    let table = "     v\nk     \na  2.0\nb  NaN";
    assert_eq!([&run["stderr"], &run["stdout"]], ["", &format!("{table}\n'text'\nTitle\na & b\n**bold**\n")]);
    let image = |path| json!({"type": "image", "path": path});
    assert_eq!(
        run["displays"],
        json!([
            {"type": "table", "columns": ["k", "v"], "rows": [["a", 2.0], ["b", null]], "row_count": 2, "text": table},
            {"type": "text", "text": "'text'"},
            {"type": "html", "html": "<h1>Title</h1><script>x</script>a &amp; b", "text": "Title\na & b"},
            {"type": "text", "text": "**bold**"},
            image("saved.png"),
            image("saved.png"),
            {"type": "table", "columns": ["n"], "rows": [[5]], "row_count": 1, "text": "0    5\nName: n, dtype: int64"},
            image("figure-1.png"),
        ])
    );
}

#[test]
fn displays_are_bounded_and_do_not_push_out_the_value() {
    let run =
        Hotbed::new().succeed("for n in range(300): display(n)\nfor n in range(9): display('x' * 500_000)\n7", &[]);
    assert_eq!((run["displays"].as_array().unwrap().len(), &run["value"]), (200, &json!(7)));
}

#[test]
fn an_uncaught_exception_is_described_and_both_fields_are_masked() {
    let hotbed = Hotbed::new();
    hotbed.set_secret("KEY", "a<b&c-secret", &[]);
    hotbed.apply("{kind: Environment, name: default, secrets: [KEY]}");
    let code = "
import os, pandas as pd
from IPython.display import HTML
frame = pd.DataFrame({'key': [os.environ['KEY']]})
display(frame, HTML(frame.to_html()))
raise ValueError(os.environ['KEY'])";
    let run = hotbed.run(code, &[]);
    assert!(!run.to_string().contains("c-secret"), "{run:#}");
    assert_eq!(run["displays"][0]["rows"], json!([["[secret KEY]"]]));
    assert_eq!(run["exception"], json!({"type": "ValueError", "message": "[secret KEY]", "traceback": run["stderr"]}));
    assert!(hotbed.run("raise SystemExit(2)", &[])["exception"].is_null());
}

//! Each chart that code draws comes out once, as in a notebook.

use serde_json::json;

use crate::support::harness::*;

const IMPORTS: &str =
    "import io, matplotlib.pyplot as plt, pandas as pd, PIL.Image\ndf = pd.DataFrame({'a': [1, 3]})\n";
const SESSION: [&str; 3] = ["--keep-state", "--chat", "c"];

#[test]
fn showing_a_chart_saves_it() {
    let hotbed = Hotbed::new();
    let code = "
import matplotlib
matplotlib.use('Agg')
import matplotlib.pyplot as plt
plt.plot([1, 2]); plt.show()
plt.bar(['a'], [1]); plt.show()";
    // Preloaded, and imported by the run itself.
    for options in [&[][..], &LIGHT] {
        let run = hotbed.run(code, &[options, &["--output", "out"]].concat());
        assert_eq!((output_paths(&run), text(&run["stderr"])), (vec!["figure-1.png", "figure-2.png"], ""));
        assert_eq!(run["outputs"][0]["media_type"], "image/png");
        assert_ne!(run["outputs"][0]["sha256"], run["outputs"][1]["sha256"]);
        assert!(std::fs::read(hotbed.path("out/figure-2.png")).unwrap().starts_with(b"\x89PNG"));
    }
}

#[test]
fn a_chart_comes_out_once_however_the_code_ends() {
    let hotbed = Hotbed::new();
    for (code, outputs) in [
        ("df.plot()", &["figure-1.png"][..]),
        ("df.plot(); df.hist(); print()", &["figure-1.png", "figure-2.png"]),
        ("plt.figure(); df.plot(); plt.show()", &["figure-1.png"]),
        ("plt.figure()", &[]),
        ("df.plot(); plt.savefig('a.png')", &["a.png"]),
        ("df.plot(); plt.savefig('a.png'); plt.show()", &["a.png"]),
        ("figure = df.plot().figure; figure.savefig('a.png'); figure", &["a.png"]),
        ("df.plot(); plt.savefig('a.png'); plt.title('More'); plt.show()", &["a.png", "figure-1.png"]),
        ("df.plot(); plt.savefig('a.pdf'); plt.show()", &["a.pdf", "figure-1.png"]),
        ("df.plot(); plt.savefig(io.BytesIO())", &[]),
        ("df.plot(); plt.close()", &[]),
        ("figure = df.plot().figure; plt.close(); figure", &["figure-1.png"]),
        ("figure = df.plot().figure; plt.show(); figure", &["figure-1.png"]),
        ("df.plot(); raise SystemExit", &["figure-1.png"]),
        ("PIL.Image.new('L', (2, 2))", &["figure-1.png"]),
        ("PIL.Image.new('L', (2, 2)).show()", &["figure-1.png"]),
    ] {
        let run = hotbed.run(&format!("{IMPORTS}{code}"), &[]);
        assert_eq!((&output_paths(&run)[..], text(&run["stderr"])), (outputs, ""), "{code}");
    }
}

#[test]
fn saving_after_showing_saves_the_chart() {
    let hotbed = Hotbed::new();
    let saved =
        |code: &str| hotbed.succeed(&format!("{IMPORTS}df.plot()\n{code}"), &[])["outputs"][0]["sha256"].clone();
    assert_eq!(saved("plt.show(); plt.savefig('a.png')"), saved("plt.savefig('a.png')"));
}

#[test]
fn each_run_of_a_session_draws_on_a_new_figure() {
    let hotbed = Hotbed::new();
    assert_eq!(output_paths(&hotbed.succeed(&format!("{IMPORTS}(first,) = plt.plot([1])"), &SESSION)).len(), 1);
    let second = hotbed.succeed("plt.plot([2]); len(plt.gca().lines)", &SESSION);
    assert_eq!((output_paths(&second).len(), &second["value"]), (1, &json!(1)));
    assert_eq!(output_paths(&hotbed.succeed("1", &SESSION)).len(), 0);
    assert_eq!(output_paths(&hotbed.succeed("first.figure", &SESSION)).len(), 1);
}

#[test]
fn a_chart_that_cannot_be_drawn_is_reported_and_does_not_fail_the_run() {
    let run = Hotbed::new().succeed(&format!("{IMPORTS}plt.title(r'$\\nonsense$'); 7"), &[]);
    assert_mentions(&run["stderr"], "A chart could not be drawn");
    assert_eq!((&run["value"], output_paths(&run).len()), (&json!(7), 0));
}

#[test]
fn a_plotly_figure_comes_out_as_a_picture() {
    let hotbed = Hotbed::new();
    let both = &["figure-1.html", "figure-1.png"][..];
    for (code, outputs) in [("fig", &["figure-1.png"][..]), ("fig.show()", both), ("pio.show(fig)", both)] {
        let run =
            hotbed.run(&format!("import plotly.express as px, plotly.io as pio\nfig = px.bar(y=[1])\n{code}"), &[]);
        assert_eq!((&output_paths(&run)[..], text(&run["stderr"])), (outputs, ""), "{code}");
    }
}

#[test]
fn a_plotly_figure_that_cannot_be_drawn_comes_out_as_a_page() {
    let hotbed = Hotbed::new();
    let in_small_sandbox = hotbed.succeed("import plotly.express as px\npx.bar(y=[1])", &[]);
    assert_eq!(output_paths(&in_small_sandbox), ["figure-1.html"]);
    let map = hotbed.run("import plotly.express as px\npx.choropleth(locations=['FRA'])", &SESSION);
    assert_eq!((output_paths(&map), &map["hint"]), (vec!["figure-1.html"], &json!(null)));
}

#[test]
fn a_font_that_is_not_installed_is_replaced_quietly() {
    let hotbed = Hotbed::new();
    for (font, title) in [("Arial", "a"), ("SimHei", "销售"), ("Nope", "a")] {
        let run =
            hotbed.run(&format!("{IMPORTS}plt.rcParams['font.family'] = '{font}'\ndf.plot(title='{title}')"), &[]);
        assert_eq!((output_paths(&run).len(), text(&run["stderr"])), (1, ""), "{font}");
    }
    let found = hotbed.succeed("from matplotlib.font_manager import findfont\nstr(findfont('Arial'))", &[]);
    assert_mentions(&found["value"], "LiberationSans-Regular");
}

#[test]
fn a_warning_from_drawing_names_the_line_of_the_code() {
    let run = Hotbed::new().succeed(&format!("{IMPORTS}plt.title('\\ue000\\U0010fffd')\nplt.savefig('a.png')"), &[]);
    assert_mentions(&run["stderr"], "main.py:4: UserWarning");
}

#[test]
fn a_snippet_saves_only_the_charts_that_it_shows_or_saves() {
    let hotbed = Hotbed::new();
    hotbed.define(&[json!({"kind": "Snippet", "name": "s", "mode": "script", "code": format!("{IMPORTS}df.plot()")})]);
    let run = hotbed.json(&["run", "--snippet", "s"]);
    assert_eq!((text(&run["status"]), output_paths(&run).len()), ("succeeded", 0));
}

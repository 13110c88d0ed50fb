// Syntax colouring. An editor stays a plain textarea, with see-through text over a coloured copy.

const MAX_CHARACTERS = 100_000;
const QUOTED = /"(?:\\[^]|[^"\\\n])*"?|'(?:\\[^]|[^'\\\n])*'?/.source;
const LANGUAGES = {
  python: {
    comment: /#.*/.source,
    string: `"""[^]*?(?:"""|$)|'{3}[^]*?(?:'{3}|$)|${QUOTED}`,
    words: "False None True and as assert async await break class continue def del elif else except finally for from global if import in is lambda nonlocal not or pass raise return try while with yield",
  },
  javascript: {
    comment: /\/\/.*|\/\*[^]*?(?:\*\/|$)/.source,
    string: `${/`(?:\\[^]|[^`\\])*`?/.source}|${QUOTED}`,
    words: "async await break case catch class const continue default else export false finally for from function if import in let new null of return switch throw true try typeof undefined var while",
  },
  bash: {
    comment: /(?<!\S)#.*/.source,
    string: /"(?:\\[^]|[^"\\])*"?|'[^']*'?/.source,
    words: "case do done echo elif else esac exit export fi for function if in local read return set then until while",
  },
};

function paint(target, text, language) {
  const { comment, string, words } = LANGUAGES[language];
  const kinds = { comment, string, placeholder: "<<\\w+>>", keyword: `\\b(?:${words.replaceAll(" ", "|")})\\b`, number: "\\b\\d[\\w.]*" };
  const pattern = new RegExp(Object.entries(kinds).map(([kind, source]) => `(?<${kind}>${source})`).join("|"), "g");
  const painted = document.createDocumentFragment();
  let end = 0;
  for (const match of text.slice(0, MAX_CHARACTERS).matchAll(pattern)) {
    const className = Object.keys(kinds).find((kind) => match.groups[kind]);
    painted.append(text.slice(end, match.index), Object.assign(document.createElement("span"), { className, textContent: match[0] }));
    end = match.index + match[0].length;
  }
  painted.append(text.slice(end));
  target.replaceChildren(painted);
}

export function colour(element) {
  if (element.tagName !== "TEXTAREA") return paint(element, element.textContent, element.dataset.colour || "python");
  const frame = Object.assign(document.createElement("div"), { className: "coloured" });
  const copy = Object.assign(document.createElement("pre"), { ariaHidden: "true", tabIndex: -1 });
  element.before(frame);
  frame.append(copy, element);

  const follow = () => copy.scrollTo(element.scrollLeft, element.scrollTop);
  const repaint = () => {
    const guess = /\bfunction\s+handle\b/.test(element.value) ? "javascript" : "python";
    paint(copy, `${element.value}\n`, element.form.elements.language?.value || guess);
    follow();
  };
  element.addEventListener("input", repaint);
  element.addEventListener("scroll", follow);
  element.form.addEventListener("change", repaint);
  // Tab still leaves the editor, so a new line takes over the indentation instead.
  element.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    if (event.ctrlKey || event.metaKey) return element.form.requestSubmit();
    const line = element.value.slice(0, element.selectionStart).split("\n").at(-1);
    document.execCommand("insertText", false, `\n${line.match(/^[ \t]*/)[0]}${/[:{]$/.test(line) ? "    " : ""}`);
  });
  repaint();
}

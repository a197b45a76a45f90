/** xterm.js, within the page's policy and in its colours. */
import "@xterm/xterm/css/xterm.css";
import { FitAddon } from "@xterm/addon-fit";
import { type ITheme, Terminal } from "@xterm/xterm";

const SCROLLBACK_LINES = 5000;
const CONTRAST_MIN = 4.5;
export const FONT = '13px "bothy mono"';

// xterm.js gives a span its true colour by a style attribute, which the policy forbids, and has no
// hook for that. The same style may be set by script.
HTMLSpanElement.prototype.setAttribute = function (name, value) {
  if (name === "style") this.style.cssText = value;
  else Element.prototype.setAttribute.call(this, name, value);
};

/** The elements that xterm.js makes with this give the nonce to the style sheets put in them. */
function lawfulDocument(): Document {
  const nonce = document.querySelector<HTMLElement>("meta[name=style-nonce]")?.nonce ?? "";
  const lawful = {
    appendChild(this: Element, child: Node) {
      if (child instanceof HTMLStyleElement) child.nonce = nonce;
      return Element.prototype.appendChild.call(this, child);
    },
  };
  const createElement = (tag: string) => Object.assign(document.createElement(tag), lawful);
  return new Proxy(document, {
    get(real, name) {
      const value = name === "createElement" ? createElement : Reflect.get(real, name);
      return typeof value === "function" ? value.bind(real) : value;
    },
  });
}

function theme(): ITheme {
  const style = getComputedStyle(document.documentElement);
  const colour = (name: string) => style.getPropertyValue(`--${name}`).trim();
  const hues = {
    red: "bad",
    green: "good",
    yellow: "warn",
    blue: "code-blue",
    magenta: "accent",
    cyan: "code-string",
  };
  return {
    background: colour("card"),
    foreground: colour("ink"),
    cursor: colour("accent"),
    cursorAccent: colour("card"),
    selectionBackground: colour("selection"),
    ...Object.fromEntries(
      Object.entries(hues).flatMap(([hue, name]) => [
        [hue, colour(name)],
        [`bright${hue.charAt(0).toUpperCase()}${hue.slice(1)}`, colour(name)],
      ]),
    ),
  };
}

/** Tab goes to the shell, except straight after Escape or when one is only passing through. */
function letTabOut(terminal: Terminal, parent: HTMLElement): void {
  let engaged = false;
  parent.addEventListener("mousedown", () => {
    engaged = true;
  });
  parent.addEventListener("focusout", () => {
    engaged = false;
  });
  terminal.attachCustomKeyEventHandler(({ type, key, ctrlKey }) => {
    if (key === "Tab") return engaged;
    if (type === "keydown" && key !== "Shift") engaged = key !== "Escape";
    return !(ctrlKey && key === "c" && terminal.hasSelection()); // the browser copies
  });
}

/** A terminal that fills `parent`, and what disposes of it. FONT must have loaded. */
export function openScreen(parent: HTMLElement): [Terminal, () => void] {
  const terminal = new Terminal({
    documentOverride: lawfulDocument(),
    fontFamily: '"bothy mono", ui-monospace, monospace',
    fontSize: 13,
    lineHeight: 1.2,
    minimumContrastRatio: CONTRAST_MIN,
    scrollback: SCROLLBACK_LINES,
    theme: theme(),
  });
  const fit = new FitAddon();
  terminal.loadAddon(fit);
  terminal.open(parent);
  letTabOut(terminal, parent);
  fit.fit();

  const sizes = new ResizeObserver(() => fit.fit());
  sizes.observe(parent);
  const scheme = matchMedia("(prefers-color-scheme: dark)");
  scheme.onchange = () => {
    terminal.options.theme = theme();
  };
  const close = () => {
    scheme.onchange = null;
    sizes.disconnect();
    terminal.dispose();
  };
  return [terminal, close];
}

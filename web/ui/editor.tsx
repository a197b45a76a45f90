import {
  defaultKeymap,
  history,
  historyKeymap,
  indentLess,
  indentMore,
  isolateHistory,
} from "@codemirror/commands";
import { cpp } from "@codemirror/lang-cpp";
import { javascript } from "@codemirror/lang-javascript";
import { python } from "@codemirror/lang-python";
import {
  bracketMatching,
  HighlightStyle,
  indentOnInput,
  indentUnit,
  syntaxHighlighting,
} from "@codemirror/language";
import { Annotation, EditorState, type Extension } from "@codemirror/state";
import {
  Decoration,
  EditorView,
  highlightActiveLineGutter,
  highlightSpecialChars,
  keymap,
  lineNumbers,
} from "@codemirror/view";
import { tags } from "@lezer/highlight";
import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";

const HANG_MAX = 12;
const HANG_LINES_MAX = 5000; // it is worked out again at each key

const LANGUAGES: [RegExp, () => Extension][] = [
  [/\.[cm]?jsx?$/, () => javascript({ jsx: true })],
  [/\.[cm]?ts$/, () => javascript({ typescript: true })],
  [/\.py$/, python],
  [/\.(c|h|cc|cpp|hpp)$/, cpp],
];

const colours = HighlightStyle.define([
  { tag: tags.keyword, color: "var(--accent)" },
  { tag: [tags.string, tags.regexp], color: "var(--code-string)" },
  { tag: [tags.number, tags.bool, tags.null], color: "var(--code-number)" },
  { tag: tags.comment, color: "var(--muted)" },
  { tag: tags.function(tags.definition(tags.variableName)), fontWeight: "700" },
]);

const theme = EditorView.theme({
  "&": {
    maxHeight: "var(--editor-height, 28rem)",
    fontSize: "var(--text-sm)",
    background: "var(--card)",
  },
  "&.cm-focused": { outline: "none" },
  ".cm-scroller": { fontFamily: "var(--mono)", fontVariantLigatures: "none", lineHeight: "1.6" },
  ".cm-content": { padding: "var(--s2) 0", minHeight: "10rem", caretColor: "var(--ink)" },
  ".cm-line": { paddingLeft: "var(--s2)" },
  ".cm-gutters": { background: "none", border: "none", color: "var(--muted)" },
  ".cm-lineNumbers .cm-gutterElement": { padding: "0 var(--s1) 0 var(--s3)" },
  ".cm-activeLineGutter": { background: "none" },
  "&.cm-focused .cm-activeLineGutter": { color: "var(--accent)", fontWeight: "700" },
  "&.cm-focused .cm-matchingBracket": { background: "var(--selection)" },
});

/** The rest of a wrapped line goes further in than its start, so the code keeps its shape. */
const hangingIndent = EditorView.decorations.compute(["doc"], ({ doc }) => {
  if (doc.lines > HANG_LINES_MAX) return Decoration.none;
  const lines = Array.from({ length: doc.lines }, (_, i) => doc.line(i + 1));
  return Decoration.set(
    lines.flatMap(({ text, from }) => {
      // Tab stops would move with the indent.
      if (text.includes("\t")) return [];
      const hang = `${Math.min(Math.max(text.search(/\S/), 0) + 4, HANG_MAX)}ch`;
      const style = `text-indent: -${hang}; padding-left: calc(${hang} + var(--s2))`;
      return Decoration.line({ attributes: { style } }).range(from);
    }),
  );
});

const fromOutside = Annotation.define<boolean>();

/** Tab indents only after a click or a key in the editor, and not after Escape. So somebody who
 * tabs through the page is never caught, and changes nothing on the way. */
function politeTab(): Extension {
  let engaged = false;
  return [
    EditorView.domEventObservers({
      mousedown: () => {
        engaged = true;
      },
      blur: () => {
        engaged = false;
      },
      keydown: ({ key }) => {
        if (key !== "Tab" && key !== "Shift") engaged = key !== "Escape";
      },
    }),
    keymap.of([
      {
        key: "Tab",
        run: (view) => engaged && indentMore(view),
        shift: (view) => engaged && indentLess(view),
      },
    ]),
  ];
}

function conventions(path: string, text: string): Extension {
  return [
    LANGUAGES.find(([ending]) => ending.test(path))?.[1]() ?? [],
    indentUnit.of(/^(\t| {2,8})(?=\S)/m.exec(text)?.[0] ?? "    "),
  ];
}

/** In a mixed file, each carriage return is shown and kept as a character. */
export function lineEnds(text: string): "LF" | "CRLF" | "mixed" {
  if (!text.includes("\r")) return "LF";
  return /[\r\n]/.test(text.replaceAll("\r\n", "")) ? "mixed" : "CRLF";
}

interface EditorProps {
  /** Read once, for the language and the label: give each file's editor a `key`. */
  path: string;
  value: string;
  onChange: (value: string) => void;
  describedBy: string;
  /** Read once. By default, those of `value`. */
  ends?: ReturnType<typeof lineEnds>;
}

export function Editor(props: EditorProps): VNode {
  const parent = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView | null>(null);
  const latest = useRef(props);
  latest.current = props;

  useLayoutEffect(() => {
    const { path, value, describedBy } = latest.current;
    const ends = latest.current.ends ?? lineEnds(value);
    const lineEnd = ends === "CRLF" ? "\r\n" : "\n";
    const nonce = document.querySelector<HTMLElement>("meta[name=style-nonce]")?.nonce;
    const extensions = [
      conventions(path, value),
      ends === "mixed" ? EditorState.lineSeparator.of("\n") : [],
      [lineNumbers(), highlightActiveLineGutter(), highlightSpecialChars(), bracketMatching()],
      [theme, syntaxHighlighting(colours), EditorView.lineWrapping, hangingIndent],
      [history(), indentOnInput(), politeTab()],
      // Mod-Enter is left to the page.
      keymap.of([...defaultKeymap, ...historyKeymap].filter(({ key }) => key !== "Mod-Enter")),
      EditorView.cspNonce.of(nonce ?? ""),
      EditorView.contentAttributes.of({
        "aria-label": `Code of ${path}`,
        "aria-describedby": describedBy,
        tabindex: "0",
      }),
      EditorView.updateListener.of(({ docChanged, transactions, state }) => {
        if (docChanged && !transactions.some((change) => change.annotation(fromOutside)))
          latest.current.onChange(state.doc.sliceString(0, undefined, lineEnd));
      }),
    ];
    const state = EditorState.create({ doc: value, extensions });
    view.current = new EditorView({ state, parent: parent.current ?? undefined });
    return () => view.current?.destroy();
  }, []);

  useLayoutEffect(() => {
    const editor = view.current;
    const insert = editor?.state.toText(props.value);
    if (editor && insert && !insert.eq(editor.state.doc))
      editor.dispatch({
        changes: { from: 0, to: editor.state.doc.length, insert },
        annotations: [fromOutside.of(true), isolateHistory.of("full")],
      });
  }, [props.value]);

  return <div ref={parent} />;
}

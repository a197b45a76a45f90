/** A model's words. Only marked's lexer is used, so no string ever becomes HTML: tags stay text, no
 * image is fetched, and a link shows where it leads. */
import { Lexer, type MarkedToken, type Token } from "marked";
import type { ComponentChildren, VNode } from "preact";
import { useMemo } from "preact/hooks";

const LENGTH_MAX = 20_000; // some inputs take the lexer quadratic time
const DEPTH_MAX = 12;

function draw(token: MarkedToken, depth: number): ComponentChildren {
  if (depth > DEPTH_MAX) return token.raw;
  const all = (tokens: Token[]) => tokens.map((inner) => draw(inner as MarkedToken, depth + 1));
  switch (token.type) {
    case "space":
      return null;
    case "paragraph":
      return <p>{all(token.tokens)}</p>;
    case "heading":
      return (
        <p>
          <strong>{all(token.tokens)}</strong>
        </p>
      );
    case "text":
      return token.tokens ? all(token.tokens) : token.text;
    case "escape":
      return token.text;
    case "strong":
    case "em":
    case "del":
    case "blockquote":
      return <token.type>{all(token.tokens)}</token.type>;
    case "br":
    case "hr":
      return <token.type />;
    case "codespan":
      return <code>{token.text}</code>;
    case "code":
      return <pre>{token.text}</pre>;
    case "list": {
      const items = token.items.map((item, i) => <li key={i}>{all(item.tokens)}</li>);
      return token.ordered ? <ol start={token.start || 1}>{items}</ol> : <ul>{items}</ul>;
    }
    case "table":
      return (
        <table>
          <tbody>
            {[token.header, ...token.rows].map((cells, row) => (
              <tr key={row}>
                {cells.map(({ tokens }, i) =>
                  row ? <td key={i}>{all(tokens)}</td> : <th key={i}>{all(tokens)}</th>,
                )}
              </tr>
            ))}
          </tbody>
        </table>
      );
    case "link":
      if (!/^https?:\/\//.test(token.href)) return token.raw;
      return (
        <>
          {token.text !== token.href && <>{token.text}: </>}
          <a href={token.href} target="_blank" rel="noreferrer">
            {token.href}
          </a>
        </>
      );
    default:
      return token.raw;
  }
}

function parse(text: string): ComponentChildren {
  try {
    if (text.length <= LENGTH_MAX) return Lexer.lex(text).map((it) => draw(it as MarkedToken, 0));
  } catch {} // nested until the stack ran out
  return <p>{text}</p>;
}

export function Markdown({ text }: { text: string }): VNode {
  return useMemo(() => <div class="markdown">{parse(text)}</div>, [text]);
}

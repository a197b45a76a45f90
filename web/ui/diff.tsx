import type { VNode } from "preact";

const WORDS = /"[^"]*"|\w+|\s+|[<>=!]+|./gsu;
const MARKED_LENGTH_MAX = 2000;

/** `text`, with the words marked in which it differs from `other`, if the two are much alike. */
export function Differing({ text, other }: { text: string; other: string | undefined }): VNode {
  if (other === undefined || text.length > MARKED_LENGTH_MAX) return <>{text}</>;
  const ours = text.match(WORDS) ?? [];
  const theirs = other.match(WORDS) ?? [];
  const shift = theirs.length - ours.length;
  const first = ours.findIndex((word, i) => word !== theirs[i]);
  let last = ours.length - 1;
  while (last >= 0 && ours[last] === theirs[last + shift]) last--;
  const marked = ours.map((word, i) =>
    shift === 0 ? word !== theirs[i] : first >= 0 && i >= first && i <= last,
  );
  if (marked.filter(Boolean).length > ours.length / 2) return <>{text}</>;
  return <>{ours.map((word, i) => (marked[i] ? <mark key={i}>{word}</mark> : word))}</>;
}

const SIGNS = {
  " ": { tone: "plain", shown: "", spoken: "" },
  "-": { tone: "bad", shown: "−", spoken: "removed" },
  "+": { tone: "good", shown: "+", spoken: "added" },
};

interface Line {
  sign: keyof typeof SIGNS;
  number: number;
  text: string;
  afterGap: boolean;
  /** The line that it replaces, or that replaces it. */
  partner?: string;
}

/** The lines of a unified diff of one file. */
function parse(patch: string): Line[] {
  const lines: Line[] = [];
  let next: { old: number; new: number } | undefined;
  let afterGap = false;
  for (const raw of patch.split(/\r?\n/)) {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(raw);
    const sign = raw[0];
    if (hunk) {
      next = { old: Number(hunk[1]), new: Number(hunk[2]) };
      afterGap = lines.length > 0;
    } else if (next && (sign === " " || sign === "-" || sign === "+")) {
      lines.push({
        sign,
        number: sign === "-" ? next.old : next.new,
        text: raw.slice(1),
        afterGap,
      });
      if (sign !== "+") next.old++;
      if (sign !== "-") next.new++;
      afterGap = false;
    }
  }
  return lines;
}

function pairUp(lines: Line[]): Line[] {
  let removed: Line[] = [];
  for (const line of lines) {
    if (line.sign === " ") removed = [];
    if (line.sign === "-") removed.push(line);
    const partner = line.sign === "+" ? removed.shift() : undefined;
    if (partner) [line.partner, partner.partner] = [partner.text, line.text];
  }
  return lines;
}

export function Diff({ patch, label }: { patch: string; label: string }): VNode {
  return (
    <table class="diff" aria-label={label}>
      <tbody>
        {pairUp(parse(patch)).map(({ sign, number, text, afterGap, partner }) => (
          <tr key={sign + number} class={`${SIGNS[sign].tone} ${afterGap ? "gap" : ""}`}>
            <td>{number}</td>
            <td>
              <span aria-hidden="true">{SIGNS[sign].shown}</span>
              <span class="unseen">{SIGNS[sign].spoken}</span>
            </td>
            <td>
              <Differing text={text} other={partner} />
            </td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}

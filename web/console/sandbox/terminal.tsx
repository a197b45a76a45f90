import type { Terminal } from "@xterm/xterm";
import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { Notice, Pill, type Tone } from "../../ui/blocks";
import { Button, Tick } from "../../ui/controls";
import { path } from "../api";
import { Dialog } from "../dialog";
import { Empty } from "../page";
import type { Box, TabProps } from "./box";
import { Line, type LineState } from "./line";
import { FONT, openScreen } from "./screen";

const SESSION = "console";
const TONES: Record<LineState["phase"], Tone> = {
  connecting: "plain",
  connected: "good",
  reconnecting: "warn",
  ended: "plain",
};

interface SharedProps {
  box: Box;
  session: string;
  onAgain: () => void;
}

function Shared({ box, session, onAgain }: SharedProps): VNode {
  const parent = useRef<HTMLDivElement>(null);
  const [screen, setScreen] = useState<Terminal | null>(null);
  const [state, setState] = useState<LineState>({ phase: "connecting" });
  const [spoken, setSpoken] = useState(false);
  const [ending, setEnding] = useState(false);

  useEffect(() => {
    let close: (() => void) | undefined;
    // It measures its cells once, so the font comes first.
    const open = () => {
      if (!parent.current?.isConnected) return;
      const [terminal, dispose] = openScreen(parent.current);
      const line = new Line(box, session, terminal, setState);
      setScreen(terminal);
      close = () => {
        line.close();
        dispose();
      };
    };
    document.fonts.load(FONT).then(open, open);
    return () => close?.();
  }, []);
  useEffect(() => {
    if (screen) screen.options.screenReaderMode = spoken;
  }, [screen, spoken]);

  return (
    <section class="box-pane box-terminal" aria-label="Terminal">
      <header class="row apart">
        <div class="row">
          <h2>session {session}</h2>
          <span role="status">
            <Pill tone={TONES[state.phase]}>{state.phase}</Pill>
          </span>
        </div>
        <div class="row">
          <Tick checked={spoken} onChange={setSpoken}>
            Screen reader
          </Tick>
          {state.phase === "connected" && (
            <Button kind="quiet" onPress={() => setEnding(true)}>
              End the shell
            </Button>
          )}
        </div>
      </header>
      {state.why && (
        <div class="failed" role="alert">
          <Notice tone="plain" title={state.why} />
          <Button onPress={onAgain}>New shell</Button>
        </div>
      )}
      <div class="box-screen" ref={parent} />
      <footer class="row apart hint">
        <span>
          Everybody at this address shares this shell. It keeps the sandbox awake until it ends.
        </span>
        <span>Escape and then Tab leaves it.</span>
      </footer>
      {ending && (
        <Dialog
          title="End the shell?"
          action="End it"
          danger
          onSubmit={() => box.inside("DELETE", path`/session/${session}`)}
          onClose={() => setEnding(false)}
        >
          <p>It ends for everybody who shares it, and so do its jobs.</p>
        </Dialog>
      )}
    </section>
  );
}

export function TerminalTab({ box, query }: TabProps): VNode {
  const session = query.get("session") || SESSION;
  const [round, setRound] = useState(0);
  if (!/^[\w.-]{1,128}$/.test(session))
    return (
      <Empty title="No such session" action={<a href={box.href("terminal")}>Open the usual one</a>}>
        A session's name has letters, digits, dots, dashes and underscores.
      </Empty>
    );
  const again = () => setRound(round + 1);
  return <Shared key={`${session} ${round}`} box={box} session={session} onAgain={again} />;
}
